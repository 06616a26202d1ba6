// The open questions of all sessions, the oldest first.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { atLeast, counted } from "../lib/format.js";
import { bind } from "../lib/keys.js";
import { entryUrl, sessionUrl, setUrl, withQuery } from "../lib/urls.js";
import { firstControl, questionCards } from "../parts/cards.js";
import { nameField } from "../parts/name.js";
import { keyOf } from "../parts/question.js";
import { autoRefresh } from "../parts/refresh.js";
import { icon } from "../parts/icons.js";
import { emptyState } from "../parts/notices.js";
import { pager } from "../parts/pager.js";
import { bindRowKeys } from "../parts/rows.js";

export default async function inbox({ main, query, signal }) {
  document.title = "Inbox · Kvist";
  const [cards, errors, count] = [h("div.inbox-cards"), h("div"), h("span.muted")];
  const nothing = emptyState(
    "inbox",
    "Nothing waits for you",
    "When a program asks something, or a tool needs approval, the question shows up here.",
  );
  const pages = pager(query.page, turned, { hasCursors: true });
  const list = questionCards(cards, { wrap: withSession, changed: () => refresher.refresh(), signal });
  let shownPage = null;

  async function turned() {
    setUrl(withQuery("/inbox", pages.forAddress()));
    await refresher.refresh();
    main.scrollTo(0, 0);
  }

  function draw(reply) {
    const { questions, total, is_cut: isCut } = reply;
    fill(count, total > 0 && (isCut ? `${atLeast(total, true)} open questions` : counted(total, "open question")));
    nothing.hidden = total > 0;
    if (pages.number() !== shownPage) list.clear();
    shownPage = pages.number();
    list.show(questions);
    // The pager would leave a page that has no open question, and its settled cards with it.
    if (questions.length || shownPage === 1 || !cards.children.length) pages.show(total, reply, questions.length);
  }

  const withChanges = planLoader(signal);
  async function load() {
    const reply = await get("/questions", { ...pages.forRoute(), brief: 1, quick: 1 }, signal);
    return { ...reply, questions: await withChanges(reply.questions) };
  }

  const refresher = autoRefresh({ load, draw, errors, signal });
  await refresher.ready;
  const heading = h("header.list-heading", h("h1", "Inbox"), count, list.clearButton);
  fill(main, h("div.column.list-page.inbox-page", heading, errors, cards, nothing, pages.element, nameField(signal)));

  const focused = () => document.activeElement.closest(".inbox-card");
  bindRowKeys(cards, "question", signal);
  bind("Enter", "Go to the question's controls", () => firstControl(focused())?.focus(), signal);
  bind("o", "Open the question's entry", () => focused()?.querySelector(".to-entry")?.click(), signal);
}

// A plan can be long and never changes, so it is loaded once and not with each list.
function planLoader(signal) {
  const plans = new Map();

  async function whole(question) {
    const { kind, session, seq, time } = question;
    if (kind !== "plan") return question;
    if (!plans.has(keyOf(question))) {
      const reply = await get(sessionUrl(session, "entries"), { after: seq - 1, limit: 1 }, signal).catch(error => {
        if (error.status !== 404) throw error;
      });
      const [entry] = reply?.entries ?? [];
      if (entry?.time !== time) return null; // its session has gone meanwhile
      plans.set(keyOf(question), { changes: entry.changes, dropped: entry.dropped ?? [] });
    }
    return { ...question, ...plans.get(keyOf(question)) };
  }

  return async questions => (await Promise.all(questions.map(whole))).filter(Boolean);
}

const withSession = (card, { session, title, seq }) =>
  h(
    "article.inbox-card",
    { "aria-label": `Question of ${session}` },
    h(
      "header",
      h("a.asker", { href: sessionUrl(session) }, h("bdi.mono.clipped", session), h("bdi.muted.clipped", title)),
      h("a.to-entry", { href: entryUrl(session, seq) }, `Entry ${seq}`, icon("arrow")),
    ),
    card,
  );
