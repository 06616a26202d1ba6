// From a request to a program that has been checked and read. Only such a program can be run.

import { post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ctrlEnter } from "../../lib/keys.js";
import { errorNote } from "../../parts/notices.js";
import { problemsView, reviewForm } from "./review.js";

const STARTS_WITH_SIGN = /^\s*(#.*\n\s*)*([?!@:=]|#\s*kvist\s*:\s*script\b)/i;
const PLACEHOLDER = "Say what you want done. Or write line syntax:\n\n? Which city? -> city\n: You picked {city}";

// Compiling can take minutes, so it goes on while the person looks at other views.
const underWay = new Map();

export function programPane(context) {
  const { about, session, draft, signal } = context;
  const review = reviewForm(context);
  const [errors, hint] = [h("div.request-problems"), h("span.muted.request-hint")];
  const field = h("textarea.request-text", {
    "aria-label": "Request",
    placeholder: PLACEHOLDER,
    required: true,
    dir: "auto",
    ...draft.field("text", edited),
  });
  const onchange = () => (draft.save({ syntax: forced.checked }), edited());
  const forced = h("input", { type: "checkbox", checked: draft.values.syntax, onchange });
  const button = h("button.primary", { title: "Ctrl+Enter" });
  const footer = h("footer", hint, h("label.check", forced, "Line syntax"), button);
  const onkeydown = ctrlEnter(() => form.requestSubmit());
  const form = h("form.card.request-card", { onsubmit: compile, onkeydown }, field, errors, footer);
  const isSyntax = () => forced.checked || STARTS_WITH_SIGN.test(field.value);

  function edited() {
    review.voidCheck();
    describe();
  }

  function describe() {
    const job = underWay.get(draft);
    field.classList.toggle("mono", isSyntax());
    forced.parentElement.hidden = STARTS_WITH_SIGN.test(field.value);
    button.disabled = Boolean(job);
    fill(button, isSyntax() ? "Check" : "Compile");
    if (job) fill(hint, progress(job, about.model));
    else if (isSyntax()) fill(hint, "This is a program already, and needs no model.");
    else fill(hint, "The model ", h("code", about.model), " writes a program, for you to read before it runs.");
  }

  function compile(event) {
    event.preventDefault();
    if (underWay.has(draft)) return;
    const job = { text: field.value, isSyntax: isSyntax(), started: Date.now() };
    job.reply = post("/compile", { request: job.text, session, syntax: job.isSyntax });
    underWay.set(draft, job);
    waitFor(job);
  }

  async function waitFor(job) {
    const ticking = setInterval(describe, 1000);
    fill(errors);
    review.voidCheck();
    describe();
    const { checked, error } = await job.reply.then(checked => ({ checked }), error => ({ error }));
    clearInterval(ticking);
    if (signal.aborted) return;
    underWay.delete(draft);
    describe();
    // The lines of a model's failed attempt are not those of the request.
    if (error) return fill(errors, job.isSyntax ? problemsView(job.text, error) : errorNote(error));
    draft.save({ compiled: job.text });
    review.show(checked, job.isSyntax ? undefined : checked.source);
    if (field.value !== job.text) review.voidCheck();
  }

  describe();
  if (underWay.has(draft)) waitFor(underWay.get(draft));
  else if (draft.values.program) review.open(draft.values.program, draft.values.source);
  return { element: h("div.request-steps", form, review.element), open: review.open };
}

function progress({ isSyntax, started }, model) {
  if (isSyntax) return "Checking…";
  const seconds = Math.floor((Date.now() - started) / 1000);
  return h(
    "span.compiling",
    "Compiling with ",
    h("code", model),
    h("span.number", ` · ${seconds} s`),
    seconds >= 5 && model.startsWith("local") && ". A first run loads the model, which can take minutes.",
  );
}
