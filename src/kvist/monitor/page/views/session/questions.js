// The session's open questions, answered in place.

import { fill, h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { on } from "../../lib/live.js";
import { entryUrl } from "../../lib/urls.js";
import { questionCard } from "../../parts/question.js";
import { keyedRows } from "../../parts/rows.js";

const MOST_CARDS = 20;

export function openQuestions(frame, signal) {
  const { id } = frame.session;
  const list = h("div.cards");
  const count = h("span");
  const onlyRecord = h("input", { type: "checkbox" });
  const option = h("label.check", onlyRecord, "Only record the answer, to step on from it");
  const element = h("div.asking", list, h("footer", option, count));
  const cardOf = question =>
    questionCard(id, question, {
      resume: () => !onlyRecord.checked,
      aside: h("a.entry", { href: entryUrl(id, question.seq) }, `entry ${question.seq}`),
    });

  const showCards = keyedRows(list, { key: question => question.id, create: cardOf });

  function show({ questions, cannot_run, queue }) {
    const shown = questions.slice(0, MOST_CARDS);
    showCards(shown);
    const total = counted(questions.length, "open question");
    fill(count, shown.length < questions.length && `The first ${shown.length} of `, questions.length > 1 && total);
    option.hidden = Boolean(cannot_run || queue); // any answer wakes a fleet
    element.hidden = !questions.length;
  }

  show(frame.session);
  on("session", show, signal);
  const focus = () => list.querySelector(".controls :is(textarea, button)")?.focus();
  return { element, focus };
}
