// The dialog that forks a session at an entry, with that entry's value edited if need be.

import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { go, sessionUrl } from "../../lib/urls.js";
import { dialog } from "../../parts/dialog.js";
import { icon } from "../../parts/icons.js";

const WARNING = "Nothing runs yet. Once you resume the fork, its later tools run for real.";
const CALLS_HINT = "A list of calls, each with name and arguments; or a text in double quotes.";
const VALUES = {
  HumanResponse: "The answer",
  ToolResult: "The tool's result",
  OracleResponse: "The model's reply",
  AgentResult: "The agent's result",
};

export function askToFork(id, { entry, opener, editable }) {
  const name = h("input", { placeholder: "Made up if left empty", autocomplete: "off", spellcheck: "false" });
  const editor = editable && valueEditor(entry, opener, editable);
  return dialog({
    title: `Fork at entry ${entry.seq}`,
    body: [
      h("p.muted", `The fork is a new session with the log up to entry ${entry.seq}. This one stays as it is.`),
      editor?.element ?? h("p.muted", "To edit a value, fork at an answer, a model's reply or a result."),
      h("label.field", "Id of the fork (optional)", name),
      h("p.note", icon("alert"), h("span", WARNING)),
    ],
    action: "Fork",
    async submit() {
      const body = { at: entry.seq, id: name.value.trim() || undefined, ...editor?.change() };
      go(sessionUrl((await post(sessionUrl(id, "fork"), body)).id));
    },
  });
}

function valueEditor(entry, opener, { text, as }) {
  const isJson = as === "json";
  const field = h("textarea", { class: isJson && "mono", value: text, dir: "auto", spellcheck: "false" });
  const original = field.value; // not `text`, since a field changes line ends
  const hint = hintFor(entry, opener, isJson);
  return {
    element: h("label.field", VALUES[entry.kind] + (isJson ? ", as JSON" : ""), field, hint && h("small.muted", hint)),
    change() {
      if (field.value === original) return {};
      const replace = isJson ? parsed(field.value) : field.value;
      return isJson && JSON.stringify(replace) === JSON.stringify(parsed(text)) ? {} : { replace };
    },
  };
}

function hintFor(entry, opener, isJson) {
  if (entry.kind === "OracleResponse" && isJson) return CALLS_HINT;
  if (entry.error != null) return "It failed. A changed value takes the error's place.";
  if (opener?.kind !== "AskHuman") return null;
  const choices = opener.form === "approve" ? ["yes", "no", "no: <reason>"] : opener.choices;
  return choices?.length ? `It takes ${choices.join(" | ")}` : `To the question: ${opener.text.slice(0, 200)}`;
}

// Numbers stay as they were typed: to JavaScript, 64.0 is 64.
function parsed(text) {
  try {
    return JSON.parse(text, (_, value, context) =>
      typeof value === "number" && context?.source ? JSON.rawJSON(context.source) : value,
    );
  } catch (error) {
    throw new Error(`This is not valid JSON: ${error.message}`);
  }
}
