// Which page of a long list is shown, and the buttons that turn it.

import { fill, h } from "../lib/dom.js";
import { atLeast, grouped } from "../lib/format.js";

const SIZE = 50;

// `written` is the page as the address has it. `turned` is called once another is wanted.
//
// A live list gives each page's cursor, so the next page goes on from the last row that was shown,
// whatever has changed above it. The cursors are kept in the history's entry, for Back and a reload.
// A page without one, as from a pasted address, goes by its offset.
export function pager(written, turned, { hasCursors = false } = {}) {
  let page = /^[1-9]\d{0,5}$/.test(written) ? Number(written) : 1;
  let shown = page;
  let next = null;
  let cursors = (hasCursors && history.state?.cursors) || {};
  const range = h("span.muted.number");
  const back = h("button", { onclick: () => turn(shown - 1) }, "Previous");
  const forth = h("button", { onclick: () => (keep({ ...cursors, [shown + 1]: next }), turn(shown + 1)) }, "Next");
  const element = h("nav.pager", { "aria-label": "Pages", hidden: true }, range, back, forth);

  function keep(all) {
    cursors = all;
    if (hasCursors) history.replaceState({ ...history.state, cursors }, "");
  }

  function turn(to) {
    page = to;
    turned();
  }

  // With cursors, `reply` is the route's, and `rows` is how many it has.
  function show(total, reply = {}, rows = Math.min(SIZE, total - (page - 1) * SIZE)) {
    if (page > 1 && rows <= 0) return turn(Math.max(Math.min(page - 1, Math.ceil(total / SIZE)), 1));
    [shown, next] = [page, reply.cursor];
    const [first, last] = [(page - 1) * SIZE + 1, (page - 1) * SIZE + rows];
    fill(range, `${grouped(first)}–${grouped(last)} of ${atLeast(Math.max(total, last), reply.is_cut)}`);
    back.disabled = page === 1;
    forth.disabled = hasCursors ? !next : last >= total;
    element.hidden = back.disabled && forth.disabled;
  }

  function forRoute() {
    if (hasCursors && (page === 1 || cursors[page])) return { after: cursors[page], limit: SIZE };
    return { offset: (page - 1) * SIZE, limit: SIZE };
  }

  return {
    element,
    show,
    reset: () => ((page = 1), keep({})),
    number: () => page,
    forAddress: () => ({ page: page > 1 ? page : null }),
    forRoute,
  };
}
