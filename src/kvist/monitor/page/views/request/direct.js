// Requests that need no program: a prompt for an agent, or a task with its parameters.

import { fill, h } from "../../lib/dom.js";
import { launchForm } from "./launch.js";
import { parameterField } from "./parameter.js";

export function agentForm(context) {
  const { about, draft } = context;
  const description = h("p.muted", { dir: "auto" });
  const describe = () => fill(description, about.agents[agent.selectedIndex].description);
  const agent = menu(draft, "agent", about.agents.map(({ name }) => name), describe);
  const prompt = h("textarea.request-text", { required: true, dir: "auto", ...draft.field("prompt") });
  const request = () => ({ agent: agent.value, prompt: prompt.value });
  describe();
  return launchForm(
    context,
    { label: "Prompt for an agent", request, fields: () => ["prompt"] },
    h("label.field", "Agent", agent),
    description,
    h("label.field", "Prompt", prompt),
  ).element;
}

export function taskForm(context) {
  const { about, draft } = context;
  const holder = h("div.request-steps");
  const task = menu(draft, "task", about.tasks.map(({ name }) => name), showParameters);
  const agent = menu(draft, "task's agent", about.agents.map(({ name }) => name));
  let parameters = [];

  function showParameters() {
    const { name, description, agent: own, parameters: schema } = about.tasks[task.selectedIndex];
    parameters = Object.keys(schema.properties ?? {}).map(key =>
      parameterField(schema, key, draft, JSON.stringify([name, key])),
    );
    agent.disabled = Boolean(own);
    const doer = own ? h("p.muted", "Done by ", h("code", own), ".") : h("label.field", "Agent", agent);
    const purpose = description ? h("p.muted", { dir: "auto" }, description) : null;
    fill(holder, purpose, doer, parameters.map(({ element }) => element));
  }

  const request = () => ({
    task: task.value,
    agent: (!agent.disabled && agent.value) || undefined,
    parameters: Object.fromEntries(parameters.map(({ name, read }) => [name, read()])),
  });
  const fields = () => parameters.map(({ draftName }) => draftName);
  showParameters();
  return launchForm(context, { label: "Task to run", request, fields }, h("label.field", "Task", task), holder).element;
}

function menu(draft, name, choices, changed) {
  const { value, oninput } = draft.field(name, changed);
  const option = choice => h("option", { value: choice, selected: choice === value }, choice);
  return h("select", { oninput }, choices.map(option));
}
