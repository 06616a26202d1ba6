// The open questions of all sessions, the oldest first.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { bind } from "../lib/keys.js";
import { entryUrl, sessionUrl, setUrl, withQuery } from "../lib/places.js";
import { icon } from "../parts/icons.js";
import { emptyState } from "../parts/notices.js";
import { questionCard } from "../parts/question.js";
import { bindRowKeys, keepFresh, keyedRows, pageNumber, pager } from "../parts/rows.js";

const PAGE_SIZE = 50;

export default async function inbox({ main, query, signal }) {
  document.title = "Inbox · Kvist";
  let page = pageNumber(query.page);
  const [cards, errors, count] = [h("div.inbox-cards"), h("div"), h("span.muted")];
  const nothing = emptyState(
    "inbox",
    "Nothing waits for you",
    "When a program asks something, or a tool needs approval, the question shows up here.",
  );
  const pages = pager(PAGE_SIZE, turn);
  const showCards = keyedRows(cards, {
    key: ({ session, id, time }) => JSON.stringify([session, id, time]),
    create: question => card(question, refresh),
  });

  async function refresh() {
    await (await started)();
  }

  async function turn(to) {
    page = to;
    setUrl(withQuery("/inbox", { page: page > 1 ? page : null }));
    await refresh();
    main.scrollTo(0, 0);
  }

  function draw({ questions, total }) {
    fill(count, total > 0 && counted(total, "open question"));
    nothing.hidden = total > 0;
    showCards(questions);
    pages.show(page, total);
  }

  const load = () => get("/questions", { offset: (page - 1) * PAGE_SIZE, limit: PAGE_SIZE }, signal);
  const started = keepFresh({ load, draw, errors, signal });
  await started;
  const heading = h("header.list-heading", h("h1", "Inbox"), count);
  fill(main, h("div.column.list-page.inbox-page", heading, errors, cards, nothing, pages.element));

  const inCard = selector => document.activeElement.closest(".inbox-card")?.querySelector(selector);
  bindRowKeys(cards, "question", signal);
  bind("Enter", "Go to the question's controls", () => inCard(".controls :is(textarea, button)")?.focus(), signal);
  bind("o", "Open the question's entry", () => inCard(".to-entry")?.click(), signal);
}

function card(question, refresh) {
  const { session, title, seq } = question;
  function answered() {
    const isFocusHere = document.activeElement === document.body || element.contains(document.activeElement);
    if (isFocusHere) element.nextElementSibling?.focus({ preventScroll: true });
    refresh();
  }
  const element = h(
    "article.inbox-card",
    { tabindex: -1, "aria-label": `Question of ${session}` },
    h(
      "header",
      h("a.asker", { href: sessionUrl(session) }, h("bdi.mono.clipped", session), h("bdi.muted.clipped", title)),
      h("a.to-entry", { href: entryUrl(session, seq) }, `Entry ${seq}`, icon("arrow")),
    ),
    questionCard(session, question, { answered }),
  );
  return element;
}
