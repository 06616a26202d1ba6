// How far the monitor is with downloading and loading the embedded model, and the script that a model is writing.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";

const POLL_MILLISECONDS = 1000;
const DRAFT_MILLISECONDS = 250;
const megabytes = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

// An element that asks the monitor for as long as `awaited()` names a `compile` or a `session`, and is empty otherwise.
export function modelProgress(awaited, signal, { hasStages = true } = {}) {
  const [stages, script] = [h("div"), h("pre")];
  const draft = h("div.script-draft", { role: "group", "aria-label": "The script so far", hidden: true }, script);
  const element = h("div.model-progress", { hidden: true }, stages, draft);
  let shown = "";

  function show(reply) {
    const text = reply?.draft ?? "";
    if (text !== shown) fill(script, (shown = text));
    fill(stages, hasStages && !text && reply?.stages?.map(stageView));
    draft.hidden = !text;
    element.hidden = !text && !stages.hasChildNodes();
  }

  async function poll() {
    const query = awaited();
    const reply = query ? await get("/model", query, signal).catch(() => null) : null; // the shell tells of an outage
    show(JSON.stringify(query) === JSON.stringify(awaited()) ? reply : null);
    if (!signal.aborted) setTimeout(poll, query?.compile || reply?.draft != null ? DRAFT_MILLISECONDS : POLL_MILLISECONDS);
  }

  setTimeout(poll, POLL_MILLISECONDS);
  return { element, clear: () => show(null) };
}

function stageView({ title, done, total }) {
  const amount = total > 0 && ` · ${megabytes.format(done / 1e6)} of ${megabytes.format(total / 1e6)} MB`;
  const bar = h("progress", total ? { max: total, value: done } : {});
  return h("label.field", h("span.muted", title, amount), bar);
}
