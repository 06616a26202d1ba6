// Which session to compare with: its relatives first, then any other.

import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { atLeast } from "../../lib/format.js";
import { compareUrl, setUrl, withQuery } from "../../lib/urls.js";
import { searchField } from "../../parts/filters.js";
import { autoRefresh } from "../../parts/refresh.js";
import { emptyState } from "../../parts/notices.js";
import { bindRowKeys } from "../../parts/rows.js";
import { sessionColumns, sessionRows } from "../../parts/session-rows.js";

export async function showPicker({ frame, query, signal }) {
  const { id } = frame.session;
  let q = query.q ?? "";
  const [rows, errors, rest] = [h("div.rows"), h("div"), h("p.muted")];
  const table = h("div.card.listed", sessionColumns(), rows);
  const showRows = sessionRows(rows, other => compareUrl(id, other));
  const nothing = emptyState(
    "compare",
    "No other session found",
    "Fork this one at an entry of its timeline, change a value, and compare how the two go on.",
  );

  async function search(text) {
    q = text;
    setUrl(withQuery(compareUrl(id), { q }));
    await refresher.refresh();
  }

  async function load() {
    const [found, { sessions: relatives }] = await Promise.all([
      get("/sessions", { q, quick: 1 }, signal),
      q.trim() ? { sessions: [] } : get(compareUrl(id), {}, signal),
    ]);
    const known = new Set([id, ...relatives.map(session => session.id)]);
    const others = found.sessions.filter(session => !known.has(session.id));
    return { sessions: [...relatives, ...others], isCut: found.cursor != null, total: atLeast(found.total, found.is_cut) };
  }

  function draw({ sessions, isCut, total }) {
    table.hidden = !sessions.length;
    nothing.hidden = !table.hidden;
    fill(rest, isCut && `These are the latest of ${total} sessions. Search for the rest.`);
    showRows(sessions);
  }

  const refresher = autoRefresh({ load, draw, errors, signal });
  await refresher.ready;
  const heading = h("header.list-heading", h("h2", "Compare with…"), h("span.muted", "Parent and forks come first."));
  const field = searchField({ label: "Search sessions", value: q, search, results: rows, signal });
  fill(frame.body, h("div.column.list-page", heading, h("div.list-filters", field), errors, table, nothing, rest));
  bindRowKeys(rows, "session", signal);
}
