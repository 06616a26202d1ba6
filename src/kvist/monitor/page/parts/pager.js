// Which page of a long list is shown, and the buttons that turn it.

import { fill, h } from "../lib/dom.js";
import { grouped } from "../lib/format.js";

const SIZE = 50;

// `written` is the page as the address has it. `turned` is called once another is wanted.
export function pager(written, turned) {
  let page = /^[1-9]\d{0,5}$/.test(written) ? Number(written) : 1;
  let shown = page;
  const range = h("span.muted.number");
  const back = h("button", { onclick: () => turn(shown - 1) }, "Previous");
  const forth = h("button", { onclick: () => turn(shown + 1) }, "Next");
  const element = h("nav.pager", { "aria-label": "Pages", hidden: true }, range, back, forth);

  function turn(to) {
    page = to;
    turned();
  }

  function show(total) {
    const last = Math.max(Math.ceil(total / SIZE), 1);
    if (page > last) return turn(last);
    shown = page;
    fill(range, `${grouped((page - 1) * SIZE + 1)}–${grouped(Math.min(page * SIZE, total))} of ${grouped(total)}`);
    back.disabled = page === 1;
    forth.disabled = page === last;
    element.hidden = last === 1;
  }

  return {
    element,
    show,
    reset: () => (page = 1),
    forAddress: () => ({ page: page > 1 ? page : null }),
    forRoute: () => ({ offset: (page - 1) * SIZE, limit: SIZE }),
  };
}
