// Step, resume and cancel, each offered while it can apply, and the notes on why a session stands still.

import { get, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { bind } from "../../lib/keys.js";
import { sessionUrl } from "../../lib/urls.js";
import { dialog } from "../../parts/dialog.js";
import { icon } from "../../parts/icons.js";
import { errorNote, sentence, toast } from "../../parts/notices.js";
import { askForBudget } from "./budget.js";

const ENTRIES_SEARCHED = 50;

export function sessionActions(id, signal) {
  let session = null;
  let ending = null;
  let isSending = false;
  const notes = h("div.notes");
  const step = h("button", { title: "Do one effect (s)", onclick: () => send("step") }, icon("step"), "Step");
  const resume = h("button.primary", { title: "Carry on (r)", onclick: carryOn }, icon("play"), "Resume");
  const cancel = h("button", { title: "End the turn", onclick: () => confirmCancel(id) }, icon("cancel"), "Cancel");

  async function send(action) {
    if (isSending) return;
    isSending = true;
    await post(sessionUrl(id, action)).catch(error => toast(error.message, "bad"));
    isSending = false;
  }

  function carryOn() {
    if (session.status === "limit") askForBudget(session, ending?.reason);
    else send("resume");
  }

  function draw() {
    const { status, wake_at, cannot_run, problem } = session;
    const isHalted = status === "failed" && ending?.kind === "Halt";
    const canMove = status === "paused" || isHalted || (status === "waiting" && wake_at != null);
    step.hidden = !canMove || Boolean(session.queue);
    resume.hidden = !canMove && status !== "limit";
    cancel.hidden = resume.hidden && !["queued", "running", "waiting"].includes(status);
    step.disabled = resume.disabled = Boolean(cannot_run);
    const wouldRun = !resume.hidden || status === "waiting";
    const why = ending?.reason ?? ending?.error;
    fill(
      notes,
      problem && errorNote(problem),
      why && why !== problem && (status === "limit" ? note(why) : errorNote(why)),
      cannot_run && wouldRun && note(`This monitor cannot run the session; ${cannot_run}`),
    );
  }

  async function show(latest) {
    session = latest;
    const isStopped = ["failed", "limit"].includes(latest.status);
    if (!isStopped) ending = null;
    draw();
    const found = isStopped && (await endingOf(id, signal));
    if (!found || session !== latest) return;
    ending = found;
    draw();
  }

  const press = button => () => button.hidden || button.click();
  bind("s", "Step", press(step), signal);
  bind("r", "Resume", press(resume), signal);
  return { buttons: [step, resume, cancel], notes, show };
}

const note = text => h("p.note", icon("alert"), h("span", sentence(text)));

// A turn that has failed has either ended or only halted, which its status does not tell apart.
async function endingOf(id, signal) {
  const query = { limit: ENTRIES_SEARCHED, brief: 1 };
  const reply = await get(sessionUrl(id, "entries"), query, signal).catch(() => null);
  return reply?.entries.findLast(({ kind }) => kind === "Halt" || kind === "TurnEnd");
}

const confirmCancel = id =>
  dialog({
    title: "Cancel this turn?",
    body: h("p", "It ends for good, and its open questions close. What its tools have done is not undone."),
    action: "Cancel the turn",
    danger: true,
    submit: () => post(sessionUrl(id, "cancel")),
  });
