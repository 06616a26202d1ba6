// From a request to a program that has been checked and read. Only such a program can be run.

import { open } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ctrlEnter } from "../../lib/keys.js";
import { modelProgress } from "../../parts/model-progress.js";
import { errorNote } from "../../parts/notices.js";
import { problemsView, reviewForm } from "./review.js";

const STARTS_WITH_SIGN = /^\s*(#.*\n\s*)*([?!@:=]|#\s*kvist\s*:\s*script\b)/i;
const PLACEHOLDER = "Say what you want done. Or write line syntax:\n\n? Which city? -> city\n: You picked {city}";
const LOOKS = " It may first look at the files that you name, and at what read-only tools return.";

// Compiling can take minutes, so it goes on while the person looks at other views.
const underWay = new Map();

export function programPane(context) {
  const { about, session, draft, signal } = context;
  const [errors, hint] = [h("div.request-problems"), h("span.muted.request-hint")];
  const field = h("textarea.request-text", {
    "aria-label": "Request",
    placeholder: PLACEHOLDER,
    required: true,
    dir: "auto",
    ...draft.field("text", update),
  });
  const onchange = () => (draft.save({ syntax: forced.checked }), update());
  const forced = h("input", { type: "checkbox", checked: draft.values.syntax, onchange });
  const button = h("button.primary", { title: "Ctrl+Enter" });
  const cancel = h("button", { type: "button", onclick: () => underWay.get(draft)?.stop.abort() }, "Cancel");
  const footer = h("footer", hint, h("label.check", forced, "Line syntax"), h("span.request-buttons", cancel, button));
  const awaited = () => (underWay.has(draft) ? { compile: underWay.get(draft).id } : null);
  const progress = modelProgress(awaited, signal, { hasStages: about.model.startsWith("local") });
  const onkeydown = ctrlEnter(() => form.requestSubmit());
  const form = h("form.card.request-card", { onsubmit: compile, onkeydown }, field, errors, footer, progress.element);
  const words = () => ({ text: field.value, syntax: forced.checked || STARTS_WITH_SIGN.test(field.value) });
  const review = reviewForm(context, { words, restore, job: () => underWay.get(draft) });
  review.elements[0].addEventListener("change", describe); // its preview option decides the hint

  function restore({ text, syntax }) {
    draft.save({ text, syntax: syntax && !STARTS_WITH_SIGN.test(text) });
    [field.value, forced.checked] = [text, draft.values.syntax];
    update();
  }

  function update() {
    describe();
    review.update();
  }

  function describe() {
    const [job, { syntax }] = [underWay.get(draft), words()];
    field.classList.toggle("mono", syntax);
    forced.parentElement.hidden = STARTS_WITH_SIGN.test(field.value);
    button.disabled = Boolean(job);
    cancel.hidden = !job;
    fill(button, syntax ? "Check" : "Compile");
    if (job) fill(hint, elapsed(job, about.model));
    else if (syntax) fill(hint, "This is a program already, and needs no model.");
    else fill(hint, "The model ", h("code", about.model), " writes a program, for you to read before it runs.", review.previews() && LOOKS);
  }

  function compile(event) {
    event.preventDefault();
    if (underWay.has(draft)) return;
    const job = { words: words(), origin: draft.values.origin, started: Date.now(), stop: new AbortController() };
    const { text, syntax } = job.words;
    job.id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    job.reply = compiled({ request: text, session, syntax, preview: review.previews(), id: job.id }, job.stop.signal);
    underWay.set(draft, job);
    waitFor(job);
  }

  async function waitFor(job) {
    const ticking = setInterval(describe, 1000);
    fill(errors);
    update();
    const { reply, error } = await job.reply.then(reply => ({ reply }), error => ({ error }));
    clearInterval(ticking);
    if (signal.aborted) return;
    underWay.delete(draft);
    progress.clear();
    update();
    const { text, syntax } = job.words;
    if (job.stop.signal.aborted) return fill(errors, h("p.note", { role: "status" }, "The compile was cancelled."));
    // The lines of a model's failed attempt are not those of the request.
    if (error) return fill(errors, syntax ? problemsView(text, error) : errorNote(error));
    const { program: listing, looks, untrusted } = reply;
    review.propose({ listing, words: job.words, source: syntax ? undefined : text, looks, untrusted }, reply, job);
  }

  if (underWay.has(draft)) waitFor(underWay.get(draft));
  else update();
  return {
    element: h("div.request-steps", form, review.elements),
    open: ({ name, program }) => review.propose({ listing: program, words: words(), name }),
  };
}

// The monitor stops the model when this request is broken off.
async function compiled(body, signal) {
  const headers = { "Content-Type": "application/json" };
  return (await open("/compile", { method: "POST", body: JSON.stringify(body), headers, signal })).json();
}

function elapsed({ words, started }, model) {
  if (words.syntax) return "Checking…";
  const seconds = Math.floor((Date.now() - started) / 1000);
  return h("span.compiling", "Compiling with ", h("code", model), h("span.number", ` · ${seconds} s`));
}
