// The comparison: what two sessions share, where they part, what differs, and how each ends.

import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { bind } from "../../lib/keys.js";
import { compareUrl, entryUrl, go, sessionUrl, setUrl, withQuery } from "../../lib/urls.js";
import { autoRefresh } from "../../parts/refresh.js";
import { icon } from "../../parts/icons.js";
import { statusBadge } from "../../parts/notices.js";
import { pager } from "../../parts/pager.js";
import { bindRowKeys, keyedRows } from "../../parts/rows.js";
import { caveatOf, changeCells, kindLabel, outcomeRows } from "./cells.js";

export async function showSides({ frame, other, query, signal }) {
  const { id } = frame.session;
  const [errors, verdict, names] = [h("div"), h("h2"), h("div.compare-pair.compare-names")];
  const [changes, outcome] = [h("div.compare-changes"), h("section.card.compare-table", { "aria-label": "Outcome" })];
  const parting = h("p.compare-parting");
  const start = sharedStart(id);
  const pages = pager(query.page, turned);
  const fetchComparison = comparisons(id, other, signal);
  const showChanges = keyedRows(changes, {
    key: ({ a, b }) => `${a?.seq} ${b?.seq}`,
    create: () => h("div.compare-pair.compare-change", { tabindex: -1 }),
    update: (row, change) => fill(row, changeCells(change, { a: id, b: other }, wholeFields(shown, signal))),
  });
  let shown = null;

  async function turned() {
    setUrl(withQuery(compareUrl(id, other), pages.forAddress()));
    await refresher.refresh();
    frame.body.scrollTo(0, 0);
  }

  function draw(found) {
    if (found === shown) return;
    shown = found;
    fill(verdict, found.total ? counted(found.total, "difference") : "These sessions do not differ");
    fill(names, sideName(found.a, "a"), sideName(found.b, "b"));
    start.show(found.shared);
    fill(parting, icon("fork"), `They part at entry ${found.parts_at}`).hidden = found.parts_at == null;
    showChanges(found.changes);
    pages.show(found.total);
    fill(outcome, outcomeRows(found, wholeFields(found, signal)));
  }

  const refresher = autoRefresh({ load: () => fetchComparison(pages.forRoute()), draw, errors, signal });
  fill(frame.body, h("div.empty", h("p", { role: "status" }, "Comparing…")));
  await refresher.ready;
  const toOutcome = () => outcome.scrollIntoView({ block: "center" });
  const heading = h(
    "header.compare-heading",
    verdict,
    h("button.quiet", { onclick: toOutcome }, "Outcome"),
    h("a.button", { href: compareUrl(other, id), title: "Swap sides (x)" }, icon("compare"), "Swap sides"),
    h("a.button", { href: compareUrl(id) }, "Pick another"),
  );
  const table = h("section.card.compare-table", { "aria-label": "Differences" });
  fill(table, names, start.element, parting, changes);
  const parts = [heading, errors, table, pages.element, h("h2", "Outcome"), outcome];
  fill(frame.body, h("div.column.list-page.compare-page", parts));

  const openEntry = () => document.activeElement.closest(".compare-change")?.querySelector("a").click();
  bindRowKeys(changes, "difference", signal);
  bind("Enter", "Open the entry", openEntry, signal);
  bind("x", "Swap sides", () => go(compareUrl(other, id)), signal);
  bind("o", "Go to the outcome", toOutcome, signal);
}

// A comparison takes work, so it is fetched again only when one of them has changed.
function comparisons(id, other, signal) {
  let last = {};
  return async page => {
    const [a, b] = await Promise.all([id, other].map(each => get(sessionUrl(each), {}, signal)));
    const version = JSON.stringify([page, [a, b].map(({ created, entries, status }) => [created, entries, status])]);
    if (version === last.version) return last.found;
    const found = await get(compareUrl(id, other), page, signal);
    found.page = page;
    found.a.status = a.status; // a log alone does not tell running from paused
    found.b.status = b.status;
    last = { version, found };
    return found;
  };
}

// The logs may have grown since `found`, so they are compared only as far as they went then.
const wholeFields = (found, signal) => async field => {
  const { a, b, page } = found;
  const whole = await get(compareUrl(a.id, b.id), { ...page, whole: 1, until: a.entries, other_until: b.entries }, signal);
  return fieldsOf(whole)[fieldsOf(found).indexOf(field)];
};

const fieldsOf = ({ changes, outcome, scope, state }) => [...changes.flatMap(row => row.fields), ...outcome, ...scope, ...state];

const sideName = ({ id, status }, side) =>
  h("div", { "data-side": side }, h("a.mono.clipped", { href: sessionUrl(id) }, h("bdi", id)), statusBadge(status));

function sharedStart(id) {
  const [summary, earlier, rows] = [h("summary"), h("a.compare-shared-row"), h("div")];
  const element = h("details.compare-shared", summary, earlier, rows);
  const showRows = keyedRows(rows, {
    key: entry => entry.seq,
    create: ({ seq, kind, text, caveat }) =>
      h(
        "a.compare-shared-row",
        { href: entryUrl(id, seq) },
        h("span.number", seq),
        kindLabel(kind),
        h("bdi.clipped", caveatOf({ caveat }), caveat && " ", text),
      ),
  });
  function show(entries) {
    element.hidden = !entries.length;
    if (element.hidden) return;
    const before = entries[0].seq - 1;
    fill(summary, `Shared start: ${counted(entries.at(-1).seq, "entry", "entries")}`);
    fill(earlier, h("span"), `${counted(before, "earlier entry", "earlier entries")} in the timeline`).hidden = !before;
    earlier.href = entryUrl(id, before);
    showRows(entries);
  }
  return { element, show };
}
