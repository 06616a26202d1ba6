// One tooltip for a picture, shown for what is under the pointer or has the focus.

import { fill, h } from "../../lib/dom.js";

const MARGIN = 8;

// `wordsOf(link)` gives {title, facts, texts, error}, or nothing.
export function tooltip(picture, wordsOf) {
  const tip = h("div.picture-tip", { role: "tooltip", hidden: true });
  const hide = () => (tip.hidden = true);

  function show({ target, clientX }) {
    const link = target.closest("a");
    const words = link && wordsOf(link);
    if (!words) return hide();
    fill(
      tip,
      h("strong", words.title),
      h("p.muted", words.facts.map((fact, index) => [index > 0 && " · ", h("bdi", fact)])),
      words.texts.map(text => h("p", { dir: "auto" }, text)),
      words.error && h("p.error", words.error),
    );
    tip.hidden = false;
    const { left, top, bottom } = link.getBoundingClientRect();
    const x = Math.min(clientX ?? left, innerWidth - tip.offsetWidth - MARGIN);
    const fitsBelow = bottom + tip.offsetHeight + 2 * MARGIN < innerHeight;
    tip.style.left = `${Math.max(x, MARGIN)}px`;
    tip.style.top = `${Math.max(fitsBelow ? bottom + MARGIN : top - tip.offsetHeight - MARGIN, MARGIN)}px`;
  }

  picture.addEventListener("pointerover", show);
  picture.addEventListener("focusin", show);
  picture.addEventListener("pointerleave", hide);
  picture.addEventListener("focusout", hide);
  picture.addEventListener("keydown", event => event.key === "Escape" && hide());
  return tip;
}
