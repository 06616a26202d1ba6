// What live lists share: loading again, keeping rows in place, searching, paging and the keys.

import { fill, h } from "../lib/dom.js";
import { bind } from "../lib/keys.js";
import { on } from "../lib/live.js";
import { icon } from "./icons.js";
import { errorNote } from "./notices.js";

const REST_MILLISECONDS = 300;
const TYPING_MILLISECONDS = 150;
const grouped = new Intl.NumberFormat("en").format;

// Loads and draws now, and again when the store changes, one at a time and with a rest between.
// Resolves to a function that does so at once, and makes any earlier reply void.
export async function keepFresh({ load, draw, errors, signal }) {
  let latest = 0;
  let isStale = false;
  let isBusy = false;
  let isDrawn = false;

  async function refresh() {
    const mine = ++latest;
    try {
      const data = await load();
      if (mine !== latest || signal.aborted) return;
      isDrawn = true;
      fill(errors);
      draw(data);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === undefined) throw error;
      if (mine === latest) fill(errors, errorNote(error));
    }
  }

  async function catchUp() {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      await refresh();
      await new Promise(resolve => setTimeout(resolve, REST_MILLISECONDS));
    }
    isBusy = false;
  }

  on("store", catchUp, signal);
  const first = await load();
  if (!isDrawn && !signal.aborted) draw(first);
  return refresh;
}

// Gives a function that shows items in `container`. An item keeps its element, and so its focus and
// what is typed in it. `update(element, item)` is called for one that is new or has changed.
export function keyedRows(container, { key, create, update = () => {} }) {
  let rows = new Map();
  return items => {
    const focused = document.activeElement;
    const before = rows;
    rows = new Map(items.map(item => [key(item), { item, version: JSON.stringify(item) }]));
    for (const [id, { element }] of before) if (!rows.has(id)) element.remove();
    let next = container.firstElementChild;
    for (const [id, row] of rows) {
      row.element = before.get(id)?.element ?? create(row.item);
      if (before.get(id)?.version !== row.version) update(row.element, row.item);
      if (row.element === next) next = next.nextElementSibling;
      else container.insertBefore(row.element, next);
    }
    if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  };
}

// j and k move the focus between the children of `container`.
export function bindRowKeys(container, noun, signal) {
  const move = step => () => {
    const rows = [...container.children];
    const at = rows.findIndex(row => row.contains(document.activeElement));
    rows[Math.min(Math.max(at + step, 0), rows.length - 1)]?.focus();
  };
  bind("j", `Next ${noun}`, move(1), signal);
  bind("k", `Previous ${noun}`, move(-1), signal);
}

// `/` focuses it, and Enter or ↓ goes on to the first of `results`.
export function searchField({ label, value = "", search, results, signal }) {
  let typing = null;
  const searchNow = () => (clearTimeout(typing), signal.aborted || search(field.value));
  const oninput = () => (clearTimeout(typing), (typing = setTimeout(searchNow, TYPING_MILLISECONDS)));
  const onkeydown = async event => {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    await searchNow();
    results.firstElementChild?.focus();
  };
  const field = h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput, onkeydown });
  bind("/", "Search", () => (field.focus(), field.select()), signal);
  return h("label.finder", icon("search"), field, h("kbd", "/"));
}

export const pageNumber = text => (/^[1-9]\d{0,5}$/.test(text) ? Number(text) : 1);

// Gives the element, and `show(page, total)`. `turn` gets the page that is wanted.
export function pager(size, turn) {
  let current = 1;
  const range = h("span.muted.number");
  const back = h("button", { onclick: () => turn(current - 1) }, "Previous");
  const forth = h("button", { onclick: () => turn(current + 1) }, "Next");
  const element = h("nav.pager", { "aria-label": "Pages", hidden: true }, range, back, forth);
  function show(page, total) {
    const last = Math.max(Math.ceil(total / size), 1);
    if (page > last) return turn(last);
    current = page;
    fill(range, `${grouped((page - 1) * size + 1)}–${grouped(Math.min(page * size, total))} of ${grouped(total)}`);
    back.disabled = page === 1;
    forth.disabled = page === last;
    element.hidden = last === 1;
  }
  return { element, show };
}

// Buttons of which one is chosen. Gives the element, and `show([{value, label, count}], chosen)`.
export function chips(label, choose) {
  const element = h("div.chips", { role: "group", "aria-label": label });
  const showRows = keyedRows(element, {
    key: chip => chip.value,
    create: ({ value, status }) => h("button", { type: "button", "data-status": status, onclick: () => choose(value) }),
    update(button, chip) {
      button.ariaPressed = chip.isChosen;
      fill(button, chip.label, chip.count != null && [" ", h("span.number", grouped(chip.count))]);
    },
  });
  const show = (options, chosen) => showRows(options.map(chip => ({ ...chip, isChosen: chip.value === chosen })));
  return { element, show };
}
