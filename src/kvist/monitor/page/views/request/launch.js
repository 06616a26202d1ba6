// The foot of each form, which starts the turn and goes on to its session.

import { get, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ctrlEnter } from "../../lib/keys.js";
import { go, sessionUrl } from "../../lib/urls.js";
import { icon } from "../../parts/icons.js";
import { errorNote } from "../../parts/notices.js";

// `request()` gives the body, or throws. `fields` names what the draft may forget once it has run.
export function launchForm({ session, draft, signal }, { label, request, fields }, ...children) {
  const errors = h("div");
  const idName = `${label} id`;
  const idField = h("input", {
    placeholder: "Session id (optional)",
    "aria-label": "Session id",
    ...draft.field(idName),
  });
  const run = h("button.primary", { title: "Ctrl+Enter" }, icon("play"), "Run");
  const paused = h("button", { title: "Start without running, to go step by step" }, icon("step"), "Start paused");
  const controls = h("fieldset.launch", !session && idField, run, paused);
  let isStarting = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isStarting || controls.disabled) return;
    isStarting = true;
    try {
      const body = { ...request(), paused: event.submitter === paused };
      const started = await post("/sessions", { ...body, id: session ?? (await unused(idField.value.trim())) });
      draft.save(Object.fromEntries([...fields(), idName].map(name => [name, undefined])));
      if (!signal.aborted) go(sessionUrl(started.id));
    } catch (error) {
      fill(errors, errorNote(error));
    }
    isStarting = false;
  }

  const onkeydown = ctrlEnter(() => form.requestSubmit());
  const form = h("form.card.request-card", { "aria-label": label, onsubmit, onkeydown });
  return { element: fill(form, children, errors, controls), allow: isAllowed => (controls.disabled = !isAllowed) };
}

// The route would add a turn to a session that has this id, which is not what was asked for here.
async function unused(id) {
  if (!id) return undefined;
  const taken = await get(sessionUrl(id)).catch(error => (error.status === 404 ? null : Promise.reject(error)));
  if (taken) throw new Error(`There is already a session “${id}”. Choose another id, or open it and add a turn.`);
  return id;
}
