// The token arrives in the link's fragment, which is never sent, and is kept for this origin alone.

import { h } from "./dom.js";
import { dialog } from "../parts/dialog.js";

const KEY = "kvist-token";
let asking = null;

export function takeTokenFromLink() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!token) return;
  localStorage.setItem(KEY, token);
  history.replaceState(null, "", location.pathname + location.search);
}

export function authorization() {
  const token = localStorage.getItem(KEY);
  return token && /^[!-~]+$/.test(token) ? { Authorization: `Bearer ${token}` } : {};
}

// Resolves to whether one was given.
export function askForToken() {
  if (asking) return asking;
  const field = h("input", { type: "password", required: true, autocomplete: "off" });
  const stale = localStorage.getItem(KEY) && "The token that this browser has is not the right one. ";
  asking = dialog({
    title: "This needs the monitor's token",
    body: [
      h("p.muted", stale, "Paste the link that ", h("code", "kvist monitor"), " printed when it started."),
      h("label.field", "Link or token", field),
    ],
    action: "Unlock",
    submit: () => localStorage.setItem(KEY, field.value.trim().replace(/^.*#token=/, "")),
  }).finally(() => (asking = null));
  return asking;
}
