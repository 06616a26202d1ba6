// Where the time went: by agent's model, and by tool.

import { h } from "../../lib/dom.js";
import { counted, duration } from "../../lib/format.js";

const SHOWN = 12;

export function totalsView(totals) {
  const longest = totals[0]?.seconds || 1;
  const of = kind => totals.filter(total => total.kind === kind);
  return [table("Model time by agent", of("model"), longest), table("Time by tool", of("tool"), longest)];
}

const table = (title, totals, longest) =>
  totals.length > 0 &&
  h(
    "section.card",
    h("h3", title),
    h("table", { "aria-label": title }, h("tbody", totals.slice(0, SHOWN).map(total => row(total, longest)))),
    totals.length > SHOWN && h("p.muted", `and ${totals.length - SHOWN} more, which took less`),
  );

const row = ({ kind, name, calls, errors, seconds }, longest) =>
  h(
    "tr",
    h("th.clipped", { scope: "row", title: name }, name),
    h("td", h("div.share", { class: `is-${kind}`, style: { width: `${(100 * seconds) / longest}%` } })),
    h("td.number.muted", counted(calls, "call"), errors > 0 && h("span.error", `, ${errors} failed`)),
    h("td.number", duration(seconds)),
  );
