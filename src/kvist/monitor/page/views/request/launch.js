// The foot of each form, which starts the turn once and goes on to its session.
//
// A request names its session and how many turns that had, and the draft keeps both until there is a reply.
// So the monitor knows a request that is sent again, also after a reload or its own restart.

import { action, change } from "../../lib/act.js";
import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ctrlEnter } from "../../lib/keys.js";
import { go, sessionUrl } from "../../lib/urls.js";
import { icon } from "../../parts/icons.js";

const MOVED_ON = 412;

// `request()` gives the body, or throws. `fields()` names what the draft may forget once it has run.
// `previews()` tells whether it has a preview unless the person chooses.
export function launchForm(context, { label, request, fields, previews = () => context.isRefused }, ...children) {
  const { session, draft, signal } = context;
  const [outcome, link] = [h("div"), h("p")];
  if (!session) drawnId(draft); // now, so that a copy of this tab has the same one
  const idName = `${label} id`;
  const idField = h("input", {
    placeholder: "Session id (optional)",
    "aria-label": "Session id",
    ...draft.field(idName),
  });
  const run = h("button.primary", { title: "Ctrl+Enter" }, icon("play"), "Run");
  const paused = h("button", { title: "Start without running, to go step by step" }, icon("step"), "Start paused");
  const previewName = `${label} preview`;
  const preview = h("input", { type: "checkbox", onchange: () => draft.save({ [previewName]: preview.checked }) });
  const showPreview = () => (preview.checked = draft.values[previewName] ?? Boolean(previews()));
  const option = h("label.check.preview-option", preview, "Preview: show me the changes before any is made");
  const controls = h("fieldset.launch", option, !session && idField, run, paused);

  const start = action(controls, outcome, async event => {
    fill(link);
    const body = { ...request(), paused: event.submitter === paused, preview: preview.checked };
    const used = [...fields(), idName, previewName, ...(session ? ["way"] : [])].map(name => [name, draft.values[name]]);
    const { id } = await send(body, session ?? idField.value.trim());
    if (signal.aborted) return; // the person has not seen it start, so the draft must still know it
    const unchanged = used.filter(([name, value]) => draft.values[name] === value);
    draft.forget("sent", "id", ...unchanged.map(([name]) => name));
    go(sessionUrl(id));
  });

  async function send(body, chosen) {
    const earlier = draft.values.sent;
    const isAgain = earlier?.chosen === chosen;
    if (earlier && !isAgain && (await find(earlier.id))) throw startedBefore(earlier.id);
    if (!isAgain && !session && chosen && (await find(chosen))) throw taken(chosen);
    const sent = isAgain ? earlier : { chosen, id: chosen || drawnId(draft), turns: context.turns };
    draft.save({ sent });
    try {
      return await change("/sessions", { ...body, id: sent.id, turns: sent.turns });
    } catch (error) {
      if (error.status === MOVED_ON && !chosen && !isAgain) {
        draft.forget("sent", "id"); // a copy of this tab has used the id for another request
        return send(body, chosen);
      }
      if (error.status === MOVED_ON) throw await movedOn(sent.id, isAgain, error);
      if (error.status >= 400 && error.status < 500 && !isAgain) draft.forget("sent");
      throw error;
    }
  }

  async function movedOn(id, isAgain, error) {
    if (!session) return isAgain ? startedBefore(id) : taken(id);
    const now = await find(id);
    context.turns = now?.turns ?? context.turns;
    return now ? refusal(id, `${error.message}. Look at it, and run again if you still want this.`) : error;
  }

  const taken = id => refusal(id, `There is already a session “${id}”. Choose another id, or open it and add a turn.`);
  const startedBefore = id => refusal(id, "Your earlier request did start. Run again to start this one as well.");

  function refusal(id, text) {
    draft.forget("sent", "id");
    fill(link, opener(id));
    return new Error(text);
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!run.disabled) start(event);
  }

  const onkeydown = ctrlEnter(() => form.requestSubmit());
  const form = h("form.card.request-card", { "aria-label": label, onsubmit, onkeydown });
  const allow = isAllowed => (showPreview(), (run.disabled = paused.disabled = !isAllowed));
  showPreview();
  return { element: fill(form, children, outcome, link, controls), allow, chosenPreview: () => draft.values[previewName] };
}

// A note if the draft's last request did start, though its reply never came.
export async function startedNote({ draft }) {
  const { sent } = draft.values;
  const hasStarted = sent && (await find(sent.id))?.turns > sent.turns;
  return hasStarted && h("p.note", { role: "status" }, h("span", "A request was started already. ", opener(sent.id)));
}

const opener = id => h("a", { href: sessionUrl(id) }, "Open ", h("bdi.mono", id));

const find = id => get(sessionUrl(id)).catch(error => (error.status === 404 ? null : Promise.reject(error)));

function drawnId(draft) {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  draft.save({ id: draft.values.id ?? Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join("") });
  return draft.values.id;
}
