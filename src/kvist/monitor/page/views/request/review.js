// The program to read before it runs, with the tools, agents and files that it uses. Any edit voids its check.

import { post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ctrlEnter } from "../../lib/keys.js";
import { icon } from "../../parts/icons.js";
import { editable, listingView } from "../../parts/listing.js";
import { errorNote } from "../../parts/notices.js";
import { launchForm } from "./launch.js";

export function reviewForm(context) {
  const { session, draft, signal } = context;
  let checked = null;
  let edits = 0;
  const [verdict, findings, dependencies] = [h("span.verdict", { role: "status" }), h("div.request-problems"), h("div")];
  const editor = h("textarea.request-text.mono", {
    "aria-label": "Program",
    spellcheck: "false",
    onkeydown: ctrlEnter(check),
    ...draft.field("program", voidCheck),
  });
  const edit = h("button", { type: "button", onclick: startEditing }, icon("code"), "Edit");
  const recheck = h("button", { type: "button", onclick: check }, icon("check"), "Check again");
  const request = () => ({ program: checked.program, source: draft.values.source });
  const isTextUsed = () => draft.values.text === draft.values.compiled;
  const fields = () => ["program", "source", "compiled", ...(isTextUsed() ? ["text"] : [])];
  const form = launchForm(
    context,
    { label: "Program to run", request, fields },
    h("header", h("h2", "Program"), verdict, edit, recheck),
    editor,
    findings,
    dependencies,
  );
  form.element.hidden = true;

  function setChecked(reply) {
    checked = reply;
    edits += 1;
    form.allow(Boolean(reply));
    recheck.hidden = Boolean(reply);
    verdict.classList.toggle("passed", Boolean(reply));
    fill(verdict, reply ? [icon("check"), "Checked"] : "Not checked since the last edit");
    fill(dependencies, reply && dependenciesView(reply));
  }

  function voidCheck() {
    setChecked(null);
  }

  function setEditing(isEditing) {
    editor.hidden = !isEditing;
    edit.hidden = isEditing;
    form.element.hidden = false;
  }

  function startEditing() {
    setEditing(true);
    fill(findings);
    editor.focus();
  }

  // `source` is the plain language that it came from, if any. That stays through edits.
  function show(reply, source) {
    const hadFocus = [editor, recheck].includes(document.activeElement);
    draft.save({ program: reply.program, source });
    editor.value = editable(reply.program);
    setChecked(reply);
    setEditing(false);
    fill(findings, listingView(reply.program));
    if (hadFocus) edit.focus();
    form.element.scrollIntoView({ block: "nearest" });
  }

  async function check() {
    const [text, mine] = [editor.value, ++edits];
    const isCurrent = () => mine === edits && !signal.aborted;
    try {
      const reply = await post("/compile", { request: text, session, syntax: true });
      if (isCurrent()) show(reply, draft.values.source);
    } catch (error) {
      if (!isCurrent()) return;
      voidCheck();
      setEditing(true);
      fill(verdict, "Did not pass the check");
      fill(findings, problemsView(text, error));
    }
  }

  function open(program, source) {
    draft.save({ program, source });
    editor.value = editable(program);
    voidCheck();
    check();
  }

  return { element: form.element, show, open, voidCheck };
}

export function problemsView(text, error) {
  const lines = text.split("\n").length;
  const isPlaced = error.problems.length > 0 && error.problems.every(({ line }) => line >= 1 && line <= lines);
  if (!isPlaced) return errorNote(error);
  return h("div", { role: "alert" }, listingView(text, { problems: error.problems }));
}

function dependenciesView({ tools, approvals, agents, files }) {
  const item = (actor, name, remark) =>
    h("span.dependency", { "data-actor": actor }, icon(actor), h("bdi.mono", name), remark);
  const groups = [
    ["Tools", tools.map(name => item("tool", name, approvals.includes(name) && h("span.asks-first", "asks first")))],
    ["Agents", Object.entries(agents).map(([name, model]) => item("agent", name, model && h("span.muted", model)))],
    ["Files", files.map(place => h("bdi.mono", place))],
  ].filter(([, items]) => items.length);
  if (!groups.length) return h("p.muted", "It reaches no tool, agent or file.");
  const rows = groups.map(([name, items]) => [h("dt", name), h("dd", items)]);
  return h("dl.dependencies", { "aria-label": "What it can reach" }, rows);
}
