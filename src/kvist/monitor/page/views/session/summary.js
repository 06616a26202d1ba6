// What each kind of entry says at a glance, as {icon, tone, says}. The tone is its colour and weight.

import { h } from "../../lib/dom.js";
import { argumentList, counted, duration, localTime, oneLine, shortened } from "../../lib/format.js";

const SHOWN_CHARACTERS = 400;
const SETTINGS = ["instructions", "task", "model", "tools", "output", "window"];
const STOPS = { cut_off: "cut off", refused: "refused", paused: "paused" };
const CAUSES = {
  stopped: "interrupted",
  timeout: "no answer",
  error: "failed",
  forked: "approval lapsed",
  unstarted: "stopped before it started",
};

export function summarize(entry) {
  const [icon, tone, ...says] = KINDS[entry.kind]?.(entry) ?? ["gear", "quiet", label(entry.kind)];
  return { icon, tone, says };
}

// A result below its call, which has already named the tool or the agent.
export const outcome = result => (OUTCOMES[result.kind] ?? returned)(result);

export const hasFailed = ({ kind, error, stop }) =>
  error != null || kind === "Interrupted" || stop === "cut_off" || stop === "refused";

const cut = value => shortened(oneLine(value), SHOWN_CHARACTERS);
const label = words => h("span.label", words);
const name = words => h("bdi.name.clipped", cut(words));
const text = words => (words ? h("span.clipped", { dir: "auto" }, cut(words)) : label("empty"));
const prose = words => (words ? h("span.prose", { dir: "auto" }, cut(words)) : label("empty"));
const code = words => words && h("code.clipped", cut(words));
const value = data => (typeof data === "string" ? text(data) : code(JSON.stringify(data ?? null, null, 1)));
const call = (tool, values) => [name(tool), code(argumentList(values))];
const work = job => job.prompt || [job.task, argumentList(job.parameters)].join(" ");
const tag = words => h("span.tag.clipped", cut(words));
const settings = entry => SETTINGS.filter(field => entry[field] != null).join(", ");
const limits = budget => argumentList(Object.fromEntries(Object.entries(budget).filter(([, most]) => most !== null)));

const DIRECTIVES = {
  tool: then => [label("goes on to"), code(`${then.name} ${argumentList(then.arguments)}`)],
  ask: then => [label("asks"), text(then.text)],
  wait: then => label(`waits ${duration(then.seconds)}`),
  until: then => [label("waits for"), code(`${then.namespace}.${then.key}`)],
  delegate: then => [label("delegates to"), text(then.jobs.map(job => job.agent).join(", "))],
  finish: then => [label("finishes with"), value(then.error ?? then.answer)],
  script: () => label("starts the script"),
  program: then => [label("starts its program"), code(argumentList(then.scope))],
};

const CHANGES = {
  StateWrite: change => `writes ${change.namespace}`,
  Handover: change => `hands over to ${change.agent}`,
  Configure: change => `configures ${change.agent}`,
  OutsideInput: change => `messages ${change.agent}`,
};

function returned(result) {
  const changes = (result.changes ?? []).map(change => CHANGES[change.kind]?.(change)).filter(Boolean);
  return [
    result.error != null ? prose(result.error) : (DIRECTIVES[result.then?.do]?.(result.then) ?? value(result.value)),
    changes.length > 0 && tag(changes.join(", ")),
    result.note && tag(`note: ${result.note}`),
  ];
}

// What a model call's request lacks of the conversation.
export const trimming = ({ skip, clip }) =>
  [skip > 0 && `${counted(skip, "message")} left out`, clip > 0 && `results cut to ${counted(clip, "character")}`]
    .filter(Boolean)
    .join(", ");

const condensing = ({ skip, clips = [], lost }) =>
  [
    skip > 0 && `${counted(skip, "message")} in a summary`,
    clips.length > 0 && `${counted(clips.length, "message")} cut`,
    lost > 0 && `${lost} of the person's not whole`,
  ]
    .filter(Boolean)
    .join(", ") || "all is sent again";

const OUTCOMES = {
  HumanResponse: ({ text: said, edits, answered_by }) => [
    text(said),
    edits > 0 && h("span.tag.own", `with ${counted(edits, "strike or edit", "strikes or edits")}`),
    answered_by && tag(`by ${answered_by}`),
  ],
  Interrupted: ({ cause, detail }) => [label(CAUSES[cause]), detail && text(detail)],
};

function reply({ text: said, calls = [], stop }) {
  const uses = calls.map(use => `${use.name}(${argumentList(use.arguments)})`).join("  ");
  return [STOPS[stop] && label(STOPS[stop]), (said || !uses) && prose(said), uses && [label("calls"), code(uses)]];
}

const flat = program => program.trim().split(/\s*\n\s*/).join(" · ");

function request({ source, edited, program, jobs = [], branches = [] }) {
  if (source) return prose(edited ? `(edited) ${source}` : source);
  if (program != null) return [label("program"), code(flat(program))];
  if (jobs.length === 1) return [name(jobs[0].agent), prose(work(jobs[0]))];
  if (!jobs.length && !branches.length) return label("woken by a message");
  const isBranching = branches.length > 0 || jobs.every(job => job.of);
  const requests = [...jobs.map(work), ...branches.map(branch => branch.program)];
  return [label(isBranching ? "branches" : "jobs"), prose(requests.join(" · "))];
}

function question({ form, text: asked, tool, arguments: values, choices = [] }) {
  if (form === "approve") return [label("approve"), call(tool, values)];
  if (form === "plan") return [label("plan"), prose(asked)];
  return [prose(asked), form === "ask" && choices.length > 0 && tag(choices.join(" / "))];
}

const choice = ({ line, enter, count }) =>
  `line ${line}: ${enter ? "enters the block" : "skips the block"}${count == null ? "" : `, count ${count}`}`;

const scopeChange = ({ values, removed = [] }) =>
  [argumentList(values), removed.length > 0 && `without ${removed.join(", ")}`].filter(Boolean).join("; ");

const failure = (words, error) => ["alert", "bad", label(words), prose(error)];

function say({ text: said, captured, held, tentative }) {
  if (held) return ["message", "quiet", label("held print"), text(said)];
  return captured ? ["message", "plain", label("prints"), text(said)] : ["message", tentative ? "plain" : "said", prose(said)];
}

function edit({ change, arguments: values }) {
  const what = change ? `change ${change}` : "the call";
  return values ? [label(`${what} is edited to`), code(argumentList(values))] : label(`${what} is struck out`);
}

function look({ tool, arguments: values = {}, head, shape, error }) {
  const seen = head ?? shape;
  const shown = error != null ? [label("gave nothing:"), text(error)] : [label("→"), value(seen ?? "")];
  return ["search", "quiet", label("the compiler looks at"), call(tool, values), shown];
}

function trial({ program, planned = 0, error, stopped }) {
  const changes = `${planned} ${planned === 1 ? "change" : "changes"}${stopped ? " before it stopped" : ""}`;
  return ["search", "quiet", label("the compiler tries"), code(flat(program)), label("→"), text(error ?? changes)];
}

const KINDS = {
  TurnStart: e => ["play", "turn", request(e), e.preview && h("span.tag.own", "with a preview")],
  Halt: e => {
    if (e.mendable) return failure("the preview failed, with nothing changed", e.reason);
    return ["alert", e.status === "limit" ? "person" : "bad", label(`halted, ${e.status}`), prose(e.reason)];
  },
  Resume: e => ["play", "quiet", label("resumed"), e.budget && code(limits(e.budget))],
  TurnEnd: e => {
    if (e.status === "failed") return failure("turn failed", e.error);
    return e.status === "done" ? ["check", "good", label("turn done")] : ["cancel", "plain", label("turn cancelled")];
  },

  ScopeChange: e => ["gear", "quiet", label("scope"), code(scopeChange(e))],
  Say: say,
  Assign: e => ["code", "plain", label("set"), code(`${e.name} = ${JSON.stringify(e.value)}`)],
  Choice: e => ["fork", "quiet", text(choice(e))],
  Each: e => ["list", "quiet", label("each of"), value(e.items)],
  Pass: e => ["arrow", "quiet", label(`pass ${e.index + 1}`)],
  Stop: e => (e.error != null ? failure("stopped", e.error) : ["check", "quiet", label("done")]),

  ScriptStart: () => ["code", "quiet", label("script")],
  Reading: e => ["clock", "quiet", e.what === "clock" ? [label("reads the clock"), text(localTime(e.value))] : label("draws a seed")],
  ScriptEnd: e => {
    if (e.error != null) return failure("script failed", e.error);
    return ["check", "quiet", label("script done"), code(scopeChange({ values: {}, ...e }))];
  },

  TaskDefinition: e => ["agent", "quiet", label(`task for ${e.agent}`), e.task && name(e.task), text(e.prompt)],
  Config: e => {
    if (e.takes_over) return ["agent", "agent", name(e.agent), label("takes over")];
    return ["gear", "quiet", label("config"), settings(e) && text(settings(e))];
  },
  Configure: e => ["gear", "plain", label("configure"), name(e.agent), text(settings(e))],
  OutsideInput: e => ["message", "person", label(`${e.sender ?? "message"} to`), name(e.agent), prose(e.text)],
  Queued: e => ["message", "person", label(e.interrupts ? "interrupting message to" : "queued message to"), name(e.job.agent), prose(e.job.prompt)],
  MemoryScope: e => ["memory", "quiet", label("memory scope"), text(e.scope)],
  ChatHistory: e => ["message", "person", label("chat history for"), name(e.agent), prose(e.messages.map(one => one.text).filter(Boolean).join(" · "))],
  Recall: e => ["memory", "quiet", label("recalled"), text(e.text)],
  Summary: e => ["memory", "quiet", label("condensed"), text(condensing(e))],
  AskOracle: e => ["model", "model", label(e.delay ? `model call, after ${duration(e.delay)}` : "model call")],
  OracleResponse: e => ["model", hasFailed(e) ? "bad" : "model", reply(e)],
  OracleFailure: e => ["model", "bad", label(e.cause), prose(e.error)],
  Correction: e => ["alert", "person", label("correction"), prose(e.text)],
  TaskResult: e => {
    if (e.error != null) return failure("task failed", e.error);
    return ["check", "quiet", label("result"), value(e.value), e.then && tag(`then ${e.then.task || e.then.agent}`)];
  },

  Intercept: e => {
    if (e.refusal != null) return ["cancel", "bad", label("refused by a hook"), call(e.tool, e.asked)];
    return ["gear", "tool", label("a hook changed"), call(e.tool, e.asked), label("to"), code(argumentList(e.arguments))];
  },
  ToolCall: e => ["tool", "tool", call(e.tool, e.arguments)],
  ToolResult: e => ["tool", hasFailed(e) ? "bad" : "tool", name(e.tool), label(e.played ? `→ (${e.played})` : "→"), outcome(e)],
  Eval: e => ["pause", "held", label("an eval, so no change is made"), text(e.case ?? "")],
  Interrupted: e => ["alert", "bad", outcome(e)],
  Wake: () => ["clock", "quiet", label("the timer ran out")],
  AskHuman: e => ["person", "person", question(e)],
  HumanResponse: e => ["person", "person", label("answer"), outcome(e)],
  AgentCall: e => ["agent", "agent", name(e.job.agent), text(work(e.job))],
  AgentResult: e => ["agent", hasFailed(e) ? "bad" : "agent", name(e.agent), label("→"), outcome(e)],

  Hold: e => [e.struck ? "cancel" : "pause", "held", label(e.struck ? "struck out, not made" : "held, not made"), call(e.tool, e.arguments)],
  Edit: e => ["person", "person", edit(e)],
  Reuse: e => ["copy", "quiet", label(`as at entry ${e.of}`), e.reused && text(e.reused)],
  Apply: () => ["play", "good", label("applying begins")],
  Recheck: e => ["search", "plain", label(e.lapsed ? "the approval does not hold in a fork" : "the reads are old, and are made again")],
  Mend: e => ["model", "model", e.program == null ? label("the model found no better program") : [label("mended program"), code(flat(e.program))]],
  Look: look,
  Trial: trial,
};
