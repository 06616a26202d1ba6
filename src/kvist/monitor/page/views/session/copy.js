// A button that copies text.

import { h } from "../../lib/dom.js";
import { icon } from "../../parts/icons.js";
import { toast } from "../../parts/notices.js";

export function copyButton(label, text) {
  async function copy() {
    try {
      await navigator.clipboard.writeText(text());
      toast("Copied");
    } catch {
      toast("The browser does not let this page copy. Select the text instead.", "bad");
    }
  }
  return h("button.quiet.small", { type: "button", title: label, "aria-label": label, onclick: copy }, icon("copy"));
}
