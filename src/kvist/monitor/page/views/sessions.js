// The front page: every session, with search and filters.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, setUrl, withQuery } from "../lib/urls.js";
import { chips, searchField } from "../parts/filters.js";
import { autoRefresh } from "../parts/refresh.js";
import { emptyState } from "../parts/notices.js";
import { pager } from "../parts/pager.js";
import { bindRowKeys } from "../parts/rows.js";
import { sessionColumns } from "../parts/session-rows.js";
import { metadataFilter } from "./sessions/metadata.js";
import { sessionResults } from "./sessions/results.js";

const STATUSES = ["waiting", "running", "queued", "paused", "limit", "failed", "damaged", "done", "cancelled"];

export default async function sessions({ main, query, signal }) {
  document.title = "Sessions · Kvist";
  const metadata = metadataFilter(query.where ?? "", where => change({ where }));
  const wanted = { q: query.q ?? "", status: query.status ?? "", where: metadata.text() };
  const about = await get("/about", {}, signal);
  const [rows, errors, nothing] = [h("div.rows"), h("div"), h("div")];
  const table = h("div.card.listed", sessionColumns(), rows);
  const showRows = sessionResults(rows, metadata.add);
  const statuses = chips("Status", status => change({ status }));
  const pages = pager(query.page, () => reload().then(() => main.scrollTo(0, 0)), { hasCursors: true });
  const search = q => change({ q });
  const field = searchField({ label: "Search sessions", value: wanted.q, search, results: rows, signal });
  const filters = h("div.list-filters", field, metadata.element, statuses.element);
  const hints = { firstSteps: firstSteps(about), noMatch: noMatch() };

  function change(changes) {
    if (Object.entries(changes).some(([name, value]) => wanted[name] !== value)) pages.reset();
    Object.assign(wanted, changes);
    return reload();
  }

  function reload() {
    setUrl(withQuery("/sessions", { ...wanted, ...pages.forAddress() }));
    table.ariaBusy = true;
    return refresher.refresh();
  }

  function draw(reply) {
    const { sessions, total } = reply;
    const isEmptyStore = !total && !wanted.q && !wanted.status && !wanted.where;
    const hint = total ? null : isEmptyStore ? hints.firstSteps : hints.noMatch;
    if (hint !== nothing.firstChild) fill(nothing, hint);
    filters.hidden = isEmptyStore;
    table.hidden = !total;
    // An app that gives no metadata never sees the field. Once shown it stays, as someone may be typing.
    if (wanted.where || sessions.some(session => Object.keys(session.metadata).length)) metadata.element.hidden = false;
    table.ariaBusy = null;
    statuses.show(statusChoices(reply, wanted.status), wanted.status);
    showRows(sessions);
    pages.show(total, reply, sessions.length);
  }

  const load = () => get("/sessions", { ...wanted, ...pages.forRoute(), quick: 1 }, signal);
  const refresher = autoRefresh({ load, draw, errors, signal });
  await refresher.ready;
  const store = h("span.muted.mono.clipped", { title: about.store }, about.store);
  const heading = h("header.list-heading", h("h1", "Sessions"), store);
  fill(main, h("div.column.list-page", heading, filters, errors, table, nothing, pages.element));
  bindRowKeys(rows, "session", signal);
}

function statusChoices({ counts, cut_counts: cut }, chosen) {
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const shown = STATUSES.filter(status => counts[status] || cut.includes(status) || status === chosen);
  const none = status => (cut.includes(status) ? null : 0); // counting stopped before it met one
  return [
    { value: "", label: "all", count: all, isCut: cut.length > 0 },
    ...shown.map(status => ({ value: status, status, label: status, count: counts[status] ?? none(status), isCut: cut.includes(status) })),
  ];
}

const noMatch = () =>
  emptyState(
    "search",
    "No session matches",
    'A search looks in the id, and in all that was said, asked, called and failed. Every word and "quoted phrase" must occur.',
    h("button", { onclick: () => go("/sessions") }, "Clear the filters"),
  );

const firstSteps = ({ store, folder }) =>
  emptyState(
    "list",
    "No sessions yet",
    h("p", "This monitor watches ", h("code", store), ", and a run shows up here at once."),
    h("p", "Try this in ", h("code", folder), ":"),
    h("pre.value", `kvist run ": Hello" --store ${shellWord(store)}`),
    h("a.button.primary", { href: "/new" }, "Or start a request here"),
  );

const shellWord = text => (/^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
