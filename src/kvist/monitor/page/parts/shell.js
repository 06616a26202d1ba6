// What surrounds every view: the navigation, the state of the connection, the theme and the help.

import { fill, h } from "../lib/dom.js";
import { atLeast } from "../lib/format.js";
import { bind, bindings } from "../lib/keys.js";
import { on } from "../lib/live.js";
import { go } from "../lib/urls.js";
import { dialog } from "./dialog.js";
import { icon } from "./icons.js";

const KEY_NAMES = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

export function shell(main) {
  const count = h("span.count", { hidden: true });
  const offline = h("p.offline", { role: "status", hidden: true }, "The connection is lost. Trying again…");
  const link = (href, iconName, label, ...more) => h("a", { href, "aria-label": label }, icon(iconName), h("span.label", label), more);
  const tool = (iconName, label, onclick) => h("button.quiet", { title: label, "aria-label": label, onclick }, icon(iconName));
  const nav = h("nav", link("/sessions", "list", "Sessions"), link("/inbox", "inbox", "Inbox", count), link("/memory", "memory", "Memory"));

  on("store", ({ questions, is_cut }) => (fill(count, atLeast(questions, is_cut)).hidden = !questions));
  on("connection", isUp => (offline.hidden = isUp));
  bind("1", "Sessions", () => go("/sessions"));
  bind("2", "Inbox", () => go("/inbox"));
  bind("3", "Memory", () => go("/memory"));
  bind("n", "New request", () => go("/new"));
  bind("t", "Light or dark", switchTheme);
  bind("?", "These keys", showKeys);
  document.documentElement.style.colorScheme = localStorage.getItem("kvist-theme") ?? "";

  return [
    h(
      "header.top",
      h("a.brand", { href: "/sessions" }, h("img", { src: "/page/icon.svg", alt: "" }), h("span.label", "Kvist")),
      nav,
      tool("keys", "Keys (?)", showKeys),
      tool("theme", "Light or dark (t)", switchTheme),
      h("a.button.primary", { href: "/new", "aria-label": "New request" }, icon("plus"), h("span.label", "New request")),
    ),
    offline,
    main,
    h("div.toasts"),
  ];
}

export function markCurrentTab() {
  const here = location.pathname === "/" ? "/sessions" : location.pathname;
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = here.startsWith(link.pathname) ? "page" : null;
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (style.colorScheme || system) === "dark" ? "light" : "dark";
  style.colorScheme = next === system ? "" : next;
  localStorage.setItem("kvist-theme", style.colorScheme);
}

function showKeys() {
  const rows = bindings().map(({ keys, description }) => [
    h("dt", keys.map(key => h("kbd", KEY_NAMES[key] ?? key))),
    h("dd", description),
  ]);
  dialog({ title: "Keys", body: h("dl.keys", rows) });
}
