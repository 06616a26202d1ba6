// A modal form. If `submit` throws, the dialog stays open with the error and all that was typed.

import { fill, h } from "../lib/dom.js";
import { ctrlEnter } from "../lib/keys.js";
import { errorNote } from "./notices.js";

// Resolves to whether it was submitted. Without `action` it only shows something.
export function dialog({ title, body, action, submit, danger = false }) {
  const errors = h("div");
  const button = action && h("button", { class: danger ? "danger" : "primary" }, action);
  const onsubmit = async event => {
    event.preventDefault();
    button.disabled = true;
    try {
      await submit();
      element.close("submitted");
    } catch (error) {
      fill(errors, errorNote(error));
      button.disabled = false;
    }
  };
  const close = h("button", { type: "button", onclick: () => element.close() }, action ? "Not now" : "Close");
  const onkeydown = ctrlEnter(() => button?.click()); // a click, which does nothing while it is being sent
  const form = h("form", { onsubmit, onkeydown }, h("h2", title), body, errors, h("footer", close, button));
  const element = h("dialog", { "aria-label": title }, form);
  document.body.append(element);
  element.showModal();
  return new Promise(resolve =>
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "submitted");
    }),
  );
}
