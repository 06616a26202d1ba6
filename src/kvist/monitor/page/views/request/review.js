// The program to read before it runs. It can run only as it was checked, and beside the words that it is for.
//
// The draft has `program`, the text in the editor, and its `origin`: the `listing` as it came, the `words` that
// were on screen, and its `name` in the app, or its plain-language `source` with the compiler's `looks` and `untrusted`.
// An `offer` is an origin that waits for the person to choose, because it would replace their work.

import { post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ctrlEnter } from "../../lib/keys.js";
import { icon } from "../../parts/icons.js";
import { editable, listingView } from "../../parts/listing.js";
import { errorNote } from "../../parts/notices.js";
import { launchForm } from "./launch.js";
import { reachView } from "./reach.js";

const LOOKS_SHOWN = 5;

// `request` has the `words()` on screen, a way to `restore(words)`, and the `job()` that compiles, if any.
export function reviewForm(context, request) {
  const { session, draft, signal } = context;
  let last = null; // the latest check: the `text`, and its `reply` or `error`
  const verdict = h("span.verdict", { role: "status" });
  const [remark, findings, reach, question] = [h("div"), h("div.request-problems"), h("div"), h("div")];
  const editor = h("textarea.request-text.mono", {
    "aria-label": "Program",
    spellcheck: "false",
    hidden: true,
    onkeydown: ctrlEnter(check),
    ...draft.field("program", update),
  });
  const button = (onclick, ...label) => h("button", { type: "button", onclick }, label);
  const edit = button(startEditing, icon("code"), "Edit");
  const recheck = button(check, icon("check"), "Check again");

  const isEdited = ({ origin, program } = draft.values) => Boolean(origin) && program !== editable(origin.listing);
  const isStale = () => JSON.stringify(draft.values.origin.words) !== JSON.stringify(request.words());
  const isReplaceable = job => !isEdited() && [undefined, job.origin].includes(draft.values.origin);

  function body() {
    const { source, listing, untrusted } = draft.values.origin;
    return { program: last.reply.program, source, untrusted, edited: isEdited() && last.reply.program !== listing };
  }

  const form = launchForm(
    context,
    {
      label: "Program to run",
      request: body,
      previews: () => context.isRefused || draft.values.origin?.source,
      fields: () => ["program", "origin", "offer", ...(draft.values.origin.name ? [] : ["text"])],
    },
    h("header", h("h2", "Program"), verdict, edit, recheck),
    remark,
    editor,
    findings,
    reach,
  );

  function update() {
    const { origin, program } = draft.values;
    form.element.hidden = !origin;
    if (!origin) return;
    const { reply, error } = last?.text === program ? last : {};
    const job = request.job();
    const obstacle =
      (job && isReplaceable(job) && "A new program is on its way") ||
      (isStale() && "Made for other words") ||
      (error && "Did not pass the check") ||
      (!reply && "Not checked since the last edit");
    form.allow(!obstacle);
    edit.hidden = !editor.hidden;
    recheck.hidden = Boolean(reply) || isStale();
    verdict.classList.toggle("passed", !obstacle);
    fill(verdict, obstacle || [icon("check"), "Checked"]);
    fill(remark, remarkOn(origin));
    fill(reach, reply && reachView(reply));
  }

  function remarkOn({ words, name, source, looks }) {
    if (isStale()) {
      const earlier = words.text && h("p.request-words", { dir: "auto" }, words.text);
      const advice = "The request has changed since this program was made, so it cannot run.";
      return h("div.note.request-note", advice, earlier, button(() => request.restore(words), "Restore the request"));
    }
    const what = isEdited() ? "Your edit of the app's program " : "The app's program ";
    if (name) return h("p.muted", what, h("bdi.mono", name), ". The request above is not used.");
    if (source && isEdited()) return h("p.muted", "You have edited it, so it may not do what the request says.");
    return looks?.length > 0 && looksView(looks);
  }

  function startEditing() {
    editor.hidden = false;
    fill(findings);
    update();
    editor.focus();
  }

  async function check() {
    const text = draft.values.program;
    const result = await post("/compile", { request: text, session, syntax: true }).then(
      reply => ({ reply }),
      error => ({ error }),
    );
    if (text === draft.values.program && !signal.aborted) show({ text, ...result });
  }

  function show(result) {
    const hadFocus = [editor, recheck].includes(document.activeElement);
    const { text, reply, error } = (last = result);
    editor.hidden = Boolean(reply);
    fill(findings, reply ? listingView(reply.program) : problemsView(text, error));
    update();
    if (hadFocus && reply) edit.focus();
  }

  // `reply` is the listing's check, if it has had one.
  function take(origin, reply) {
    const text = editable(origin.listing);
    draft.save({ origin, program: text, offer: undefined });
    editor.value = text;
    fill(findings);
    ask();
    update();
    if (reply) show({ text, reply });
    else check();
    form.element.scrollIntoView({ block: "nearest" });
  }

  // `job` is the compile that made it. The person may have picked another program meanwhile.
  function propose(origin, reply, job) {
    if (job ? isReplaceable(job) : !isEdited()) return take(origin, reply);
    draft.save({ offer: origin });
    ask();
    update();
    if (document.activeElement !== editor) question.scrollIntoView({ block: "nearest" });
  }

  // Not a dialog, which a late compile would open under the person's typing.
  function ask() {
    const { offer } = draft.values;
    question.hidden = !offer;
    if (!offer) return fill(question);
    const what = offer.name ? ["the app's program ", h("bdi.mono", offer.name)] : "the new program";
    const title = h("h2", { role: "alert" }, `Replace ${isEdited() ? "your edits" : "this program"} with `, what, "?");
    const keep = button(() => (draft.forget("offer"), ask()), "Keep mine");
    const replace = button(() => take(offer.name ? { ...offer, words: request.words() } : offer), "Replace");
    const listing = h("div.request-problems", listingView(offer.listing));
    fill(question, h("section.card.request-card", title, listing, h("div.launch", keep, replace)));
  }

  ask();
  if (draft.values.origin) check();
  return { elements: [form.element, question], propose, update, previews: () => form.chosenPreview() ?? true };
}

function looksView(looks) {
  const calls = looks.slice(0, LOOKS_SHOWN).map((call, index) => [index > 0 && ", ", h("bdi.mono", call)]);
  return h("p.muted.looks", "Looked at ", calls, looks.length > LOOKS_SHOWN && ` and ${looks.length - LOOKS_SHOWN} more`);
}

export function problemsView(text, error) {
  const [lines, problems] = [text.split("\n").length, error.problems ?? []];
  const isPlaced = problems.length > 0 && problems.every(({ line }) => line >= 1 && line <= lines);
  return isPlaced ? h("div", { role: "alert" }, listingView(text, { problems })) : errorNote(error);
}
