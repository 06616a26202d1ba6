// Resuming a turn that has used up its budget.

import { get, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { sessionUrl } from "../../lib/urls.js";
import { dialog } from "../../parts/dialog.js";
import { sentence, toast } from "../../parts/notices.js";

const LIMITS = { calls: "Model calls", tokens: "Tokens", dollars: "Dollars", seconds: "Seconds of work" };
const PAGE = 1000;
let isAsking = false;

export async function askForBudget({ id, entries }, reason = "the budget is used up") {
  if (isAsking) return;
  isAsking = true;
  try {
    await budgetDialog(id, raised(await budgetInForce(id, entries), reason), reason);
  } catch (error) {
    toast(error.message, "bad");
  }
  isAsking = false;
}

function budgetDialog(id, budget, reason) {
  const fields = Object.keys(LIMITS).map(name => {
    const step = ["calls", "tokens"].includes(name) ? 1 : "any";
    return h("input", { name, type: "number", min: 0, step, placeholder: "No limit", value: budget[name] });
  });
  const typed = () => Object.fromEntries(fields.map(({ name, value }) => [name, value ? Number(value) : null]));
  return dialog({
    title: "Resume with a higher budget",
    body: [
      h("p.muted", `${sentence(reason)}. A budget is for the whole turn, so it counts what has been spent.`),
      h("div.limits", fields.map(field => h("label.field", LIMITS[field.name], field))),
    ],
    action: "Resume",
    submit: () => post(sessionUrl(id, "resume"), { budget: typed() }),
  });
}

// A new budget replaces the old one whole, so the limits that were not reached must be carried over.
async function budgetInForce(id, length) {
  for (let until = length; until > 0; until -= PAGE) {
    const { entries } = await get(sessionUrl(id, "entries"), { until, limit: PAGE, brief: 1 });
    const found = entries.findLast(({ kind, budget }) => budget && (kind === "TurnStart" || kind === "Resume"));
    if (found) return found.budget;
  }
  return {};
}

// A loop's limit follows `calls`, so that is the one to raise when the reason names no other.
function raised(budget, reason) {
  const name = /budget of \S+ (tokens|dollars|seconds)/.exec(reason)?.[1] ?? "calls";
  const least = name === "calls" && !reason.includes("budget of") ? 100 : 0;
  return { ...budget, [name]: Math.max(budget[name] ?? 0, least) * 2 || 1 };
}
