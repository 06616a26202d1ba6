// What narrows a list: a search field, and chips.

import { fill, h } from "../lib/dom.js";
import { atLeast } from "../lib/format.js";
import { bind } from "../lib/keys.js";
import { icon } from "./icons.js";
import { keyedRows } from "./rows.js";

const TYPING_MILLISECONDS = 150;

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

// Buttons of which one is chosen. Gives the element, and `show([{value, label, count, isCut}], chosen)`.
export function chips(label, choose) {
  const element = h("div.chips", { role: "group", "aria-label": label });
  const showRows = keyedRows(element, {
    key: chip => chip.value,
    create: ({ value, status }) => h("button", { type: "button", "data-status": status, onclick: () => choose(value) }),
    update(button, chip) {
      button.ariaPressed = chip.isChosen;
      fill(button, chip.label, chip.count != null && [" ", h("span.number", atLeast(chip.count, chip.isCut))]);
    },
  });
  const show = (options, chosen) => showRows(options.map(chip => ({ ...chip, isChosen: chip.value === chosen })));
  return { element, show };
}
