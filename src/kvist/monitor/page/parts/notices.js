// Statuses, errors, and what to show where there is nothing.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

const TOAST_MILLISECONDS = 6000;

export const statusBadge = status => h("span.badge", { "data-status": status }, status);

export const emptyState = (iconName, title, ...help) =>
  h("div.empty", icon(iconName), h("h2", title), help.map(item => (typeof item === "string" ? h("p", item) : item)));

export const errorNote = error =>
  h("p.note.bad", { role: "alert" }, icon("alert"), h("span", sentence(error.message ?? error)));

export function toast(text, tone = "") {
  const element = h("p.toast", { class: tone, role: "status" }, sentence(text));
  document.querySelector(".toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MILLISECONDS);
}

export const sentence = text => text.replace(/^[a-z]+(?= )/, word => word[0].toUpperCase() + word.slice(1));
