// A new request, or a new turn of a session: in words or line syntax, to an agent, or as a task.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bind } from "../lib/keys.js";
import { sessionUrl, setUrl, withQuery } from "../lib/urls.js";
import { chips } from "../parts/filters.js";
import { sentence } from "../parts/notices.js";
import { agentForm, taskForm } from "./request/direct.js";
import { openDraft } from "./request/draft.js";
import { programPane } from "./request/program.js";
import { reference } from "./request/reference.js";

const UNFINISHED = ["waiting", "queued", "running", "paused", "limit"];
const LABELS = { program: "Program", agent: "Agent", task: "Task" };

export default async function request({ main, query, signal }) {
  const [about, session] = await Promise.all([
    get("/about", {}, signal),
    query.session ? get(sessionUrl(query.session), {}, signal) : null,
  ]);
  const title = session ? "Add a turn" : "New request";
  document.title = `${title} · Kvist`;
  const context = { about, session: session?.id, draft: openDraft(session?.id), signal };
  const program = programPane(context);
  const panes = { program: program.element };
  if (about.agents.length) panes.agent = agentForm(context);
  if (about.tasks.length) panes.task = taskForm(context);
  const ways = chips("Kind of request", choose);
  const focusField = () => main.querySelector(".request-main > :not([hidden]) :is(textarea, select)")?.focus();

  function choose(wanted) {
    const way = Object.hasOwn(panes, wanted) ? wanted : "program";
    context.draft.save({ way });
    setUrl(withQuery("/new", { session: session?.id, way: way === "program" ? null : way }));
    for (const [name, pane] of Object.entries(panes)) pane.hidden = name !== way;
    ways.show(Object.keys(panes).map(value => ({ value, label: LABELS[value] })), way);
  }

  const target = session && h("a.mono.clipped", { href: sessionUrl(session.id) }, h("bdi", session.id));
  const usable = reference(about, listing => (choose("program"), program.open(listing)));
  ways.element.hidden = Object.keys(panes).length === 1;
  fill(
    main,
    h(
      "div.column.list-page",
      h("header.list-heading", h("h1", title), target),
      session && obstacle(session),
      h("div.request-page", h("div.request-main", ways.element, Object.values(panes)), usable),
    ),
  );
  choose(query.way ?? context.draft.values.way);
  focusField();
  bind("/", "Go to the request", focusField, signal);
}

function obstacle({ status, cannot_run }) {
  const unfinished = UNFINISHED.includes(status) && "Its last turn has not ended. Finish or cancel that one first.";
  const text = cannot_run ?? unfinished;
  return text && h("p.note", { role: "status" }, sentence(text));
}
