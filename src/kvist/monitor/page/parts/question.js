// An open question, with the controls that fit its kind.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { sessionUrl } from "../lib/urls.js";
import { icon } from "./icons.js";
import { errorNote, toast } from "./notices.js";
import { argumentTable } from "./values.js";

const HEADINGS = { ask: "Question", approve: "Approval needed", doubt: "Call in doubt" };

// `answered` gets the session as it is afterwards. Keep a card while its question is open, so that
// what is being typed stays.
export function questionCard(sessionId, question, { answered = () => {}, resume = () => true, aside } = {}) {
  const errors = h("div");
  const controls = h("fieldset.controls");
  controls.addEventListener("click", ignoreDoubleClick, true);

  async function answer(text) {
    controls.disabled = true;
    try {
      const body = { question: question.id, time: question.time, text, resume: resume() };
      const session = await post(sessionUrl(sessionId, "answer"), body);
      const obstacle = session.cannot_run ?? session.problem;
      if (obstacle && session.status === "paused") toast(`The answer is recorded, but ${obstacle}`);
      answered(session);
    } catch (error) {
      fill(errors, errorNote(error));
      controls.disabled = false;
    }
  }

  const isCall = question.kind !== "ask";
  return h(
    "section.question",
    { "data-kind": question.kind, "aria-label": `${HEADINGS[question.kind]} ${question.id}` },
    h(
      "header",
      icon(question.kind === "doubt" ? "alert" : "person"),
      h("strong", HEADINGS[question.kind]),
      h("span.muted", question.agent && `from ${question.agent} · `, age(question.time)),
      aside,
    ),
    question.kind === "approve" ? h("p.asked", "Run ", h("code", question.tool), "?") : h("p.asked", question.text),
    isCall && Object.keys(question.arguments ?? {}).length > 0 && argumentTable(question.arguments),
    fill(controls, CONTROLS[question.kind](question, answer)),
    errors,
  );
}

// Its second half would land on the card that takes this one's place.
function ignoreDoubleClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

const button = (label, onclick, style) => h("button", { type: "button", class: style, onclick }, label);

// A text field whose button, or Enter, sends it. Shift and Enter start a new line.
function typed(placeholder, label, send, { style, required = false } = {}) {
  const onkeydown = event => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    field.form.requestSubmit();
  };
  const field = h("textarea", { rows: 1, placeholder, "aria-label": placeholder, required, onkeydown });
  const onsubmit = event => (event.preventDefault(), send(field.value));
  return h("form", { onsubmit }, field, h("button", { class: style }, label));
}

const CONTROLS = {
  ask: (question, answer) =>
    question.choices.length
      ? question.choices.map(choice => button(choice, () => answer(choice)))
      : typed("Your answer", "Answer", answer, { style: "primary" }),
  approve: (_, answer) => [
    button([icon("check"), "Approve"], () => answer("yes"), "primary"),
    typed("Reason to refuse (optional)", "Refuse", reason => answer(reason.trim() ? `no: ${reason}` : "no")),
  ],
  doubt: (_, answer) => [
    button("Run it again", () => answer("retry")),
    typed("Its result, as JSON", "It worked", result => answer(`result: ${result}`), { required: true }),
    typed("What went wrong", "It failed", error => answer(`error: ${error}`), { required: true }),
  ],
};
