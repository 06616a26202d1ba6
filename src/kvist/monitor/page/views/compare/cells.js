// The two halves of each row of a comparison.

import { h } from "../../lib/dom.js";
import { cost, counted, tokens } from "../../lib/format.js";
import { entryUrl } from "../../lib/urls.js";
import { icon } from "../../parts/icons.js";
import { statusBadge } from "../../parts/notices.js";

const SIDES = ["a", "b"];
const ACTORS = [
  [/Oracle/, "model"],
  [/^Tool/, "tool"],
  [/Human/, "person"],
  [/^(Agent|Task|Config)/, "agent"],
];

export function kindLabel(kind) {
  const [, actor] = ACTORS.find(([pattern]) => pattern.test(kind)) ?? [];
  return h("span.compare-kind", { "data-actor": actor }, icon(actor ?? "code"), kind);
}

// `ids` has each side's session.
export const changeCells = (change, ids) =>
  SIDES.map(side => {
    const entry = change[side];
    if (!entry) return h("div.absent", { "data-side": side });
    const fields = change.fields.filter(field => field[side]);
    const head = h(
      "a.compare-entry",
      { href: entryUrl(ids[side], entry.seq) },
      h("span.number", entry.seq),
      kindLabel(change.kind),
      h("bdi.mono.clipped", change.name),
      h("bdi.muted.clipped.stack-name", entry.stack),
    );
    const isAlone = !(change.a && change.b);
    return h("div", { "data-side": side, class: isAlone && "alone" }, head, fieldList(fields, side));
  });

export function outcomeRows(found) {
  const row = (label, cell) => [
    label && h("h3", label),
    h("div.compare-pair", SIDES.map(side => h("div", { "data-side": side }, cell(side)))),
  ];
  const fieldsRow = (label, fields) => fields.length > 0 && row(label, side => fieldList(fields, side));
  return [
    row(null, side => standing(found[side])),
    found.outcome.map(field => row(field.name === "output" ? "Output" : "Error", side => marked(field[side], "none"))),
    fieldsRow("Scope, where it differs", found.scope),
    fieldsRow("Shared state, where it differs", found.state),
  ];
}

function standing({ id, status, entries, usage }) {
  const amounts = [
    counted(entries, "entry", "entries"),
    counted(usage.calls ?? 0, "model call"),
    counted(tokens(usage), "token"),
    usage.dollars != null && cost(usage.dollars),
  ];
  return [
    h("p.compare-standing", h("bdi.mono.clipped", id), statusBadge(status)),
    h("p.muted", amounts.filter(Boolean).join(" · ")),
  ];
}

const fieldList = (fields, side) =>
  fields.length > 0 &&
  h("dl.pairs", fields.map(field => [h("dt", field.name), h("dd", marked(field[side], "not set"))]));

function marked(pieces, ifNone) {
  if (!pieces?.length) return h("span.muted", pieces ? "empty" : ifNone);
  return h("p.compare-text", { dir: "auto" }, pieces.map(([text, differs]) => (differs ? h("mark", text) : text)));
}
