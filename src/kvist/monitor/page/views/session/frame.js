// What every view of one session shares: its header, its actions and its tabs.

import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { age, compact, cost, counted, tokens } from "../../lib/format.js";
import { bind } from "../../lib/keys.js";
import { follow, on } from "../../lib/live.js";
import { compareUrl, entryUrl, go, sessionUrl, withQuery } from "../../lib/urls.js";
import { icon } from "../../parts/icons.js";
import { modelProgress } from "../../parts/model-progress.js";
import { emptyState, sentence, statusBadge } from "../../parts/notices.js";
import { forkPoint } from "../../parts/session-rows.js";
import { sessionActions } from "./actions.js";
import { copyButton } from "./copy.js";

const TABS = { timeline: "Timeline", flow: "Flow", tree: "Tree", compare: "Compare" };

// `body` is the view's to fill, and `session` is kept current.
export async function sessionFrame({ main, id, tab, signal }) {
  const frame = { body: h("div.session-body"), session: await get(sessionUrl(id), {}, signal) };
  const title = h("h1.clipped", { dir: "auto" });
  const [badge, facts, origin] = [h("span.status"), h("span.facts"), h("span.origin")];
  const death = h("div.death");
  const actions = sessionActions(id, signal);
  const progress = modelProgress(() => (frame.session.status === "running" ? { session: id } : null), signal);
  const addTurn = h("a.button", { href: withQuery("/new", { session: id }) }, icon("plus"), "Add a turn");

  function show(session) {
    frame.session = session;
    fill(title, session.title || "Nothing asked yet").title = title.textContent;
    document.title = `${session.title || id} · Kvist`;
    fill(badge, statusBadge(session.status));
    fill(facts, factsOf(session));
    fill(origin, originOf(session));
    fill(death, session.died && deathNote(session));
    addTurn.hidden = !["done", "failed", "cancelled"].includes(session.status);
    if (session.status !== "running") progress.clear();
    actions.show(session);
  }

  fill(
    main,
    h(
      "header.session-head",
      h("div.heading", title, badge),
      h("div.actions", actions.buttons, addTurn),
      h("div.about", h("span.id", h("code.clipped", id), copyButton("Copy the id", () => id)), facts, origin),
      death,
      actions.notes,
      progress.element,
      h("nav.tabs", { "aria-label": "Views of the session" }, Object.keys(TABS).map(name => tabLink(id, name, tab))),
    ),
    frame.body,
  );
  show(frame.session);
  bindTabs(id, tab, signal);
  on("session", show, signal);
  on("gone", ({ error }) => showGone(main, error, actions), signal);
  follow(id, frame.session.entries, signal);
  return frame;
}

const factsOf = ({ updated, usage, wake_at, queue }) => [
  updated > 0 && h("span", age(updated)),
  usage?.calls > 0 && h("span.number", counted(usage.calls, "model call")),
  tokens(usage) > 0 && h("span.number", { title: tokenSplit(usage) }, `${compact(tokens(usage))} tokens`),
  usage?.dollars != null && h("span.number", cost(usage.dollars)),
  queue && h("span", `queue ${queue}`),
  wake_at && h("span.wakes", icon("clock"), "timer ends ", age(wake_at)),
];

const tokenSplit = ({ input_tokens = 0, output_tokens = 0, cached_tokens = 0 }) =>
  `${input_tokens} in (${cached_tokens} cached), ${output_tokens} out`;

function originOf(session) {
  const { id, parent, inherited, replaced } = session;
  const at = ` at ${forkPoint(session)}`;
  if (!parent) return inherited > 0 && [icon("fork"), h("span", "forked from a session that is not here", at)];
  return [
    icon("fork"),
    h("a", { href: entryUrl(parent, replaced ?? (inherited || 1)) }, "forked from ", h("bdi", parent), at),
    h("a.compare-link", { href: compareUrl(parent, id) }, "compare with its parent"),
  ];
}

const deathNote = session =>
  h("p.note.bad", { role: "status" }, icon("alert"), h("span", "Its process died or stopped responding. ", wayOn(session)));

function wayOn({ questions, status }) {
  if (questions.some(({ kind }) => kind === "doubt")) return "Say what became of each call in doubt.";
  return status === "queued" ? "Another worker takes it over." : "It can carry on from its last entry.";
}

const tabUrl = (id, name) => sessionUrl(id, name === "timeline" ? "" : name);

const tabLink = (id, name, current) =>
  h("a", { href: tabUrl(id, name), "aria-current": name === current && "page" }, TABS[name]);

function bindTabs(id, tab, signal) {
  const names = Object.keys(TABS);
  const move = by => go(tabUrl(id, names.at((names.indexOf(tab) + by) % names.length)));
  bind("[", "Previous tab", () => move(-1), signal);
  bind("]", "Next tab", () => move(1), signal);
}

function showGone(main, error, actions) {
  actions.show({ status: "gone" });
  const way = h("a.button", { href: "/sessions" }, "See all sessions");
  fill(main, emptyState("alert", "This session is gone", sentence(error), way));
}
