// The rows of a live list: keeping them in place, and moving between them.

import { arrange } from "../lib/dom.js";
import { bind } from "../lib/keys.js";

// Gives a function that shows items in `container`. An item keeps its element, and so its focus and
// what is typed in it. `update(element, item)` is called for one that is new or has changed.
export function keyedRows(container, { key, create, update = () => {} }) {
  let rows = new Map();
  return items => {
    const focused = document.activeElement;
    const before = rows;
    rows = new Map(items.map(item => [key(item), { item, version: JSON.stringify(item) }]));
    for (const [id, row] of rows) {
      row.element = before.get(id)?.element ?? create(row.item);
      if (before.get(id)?.version !== row.version) update(row.element, row.item);
    }
    arrange(container, [...rows.values()].map(row => row.element));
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
