// A form field for one property of a JSON Schema.

import { parseJson } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { asText } from "../../lib/format.js";

const TYPE_NAMES = {
  string: "text",
  integer: "whole number",
  number: "number",
  array: "JSON list",
  object: "JSON object",
};

// `read()` gives the value, or undefined if it was left empty.
export function parameterField(whole, name, draft, draftName) {
  const schema = plain(whole.properties[name], whole);
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const required = whole.required?.includes(name);
  const placeholder = schema.default == null ? "" : asText(schema.default);
  const attributes = { required, "aria-label": name, ...draft.field(draftName) };
  const control = choices
    ? choiceMenu(choices, attributes, placeholder)
    : h("textarea", { ...attributes, placeholder, rows: 1, dir: "auto", class: schema.type !== "string" && "mono" });

  function read() {
    if (control.value === "") return undefined;
    if (schema.type === "string" && !choices) return control.value;
    try {
      return parseJson(control.value);
    } catch {
      return control.value; // the server converts it, or says why it does not fit
    }
  }

  const remarks = [!choices && TYPE_NAMES[schema.type], !required && "optional", schema.description].filter(Boolean);
  const label = h("span", h("strong", name), " ", h("span.muted", remarks.join(" · ")));
  return { name, draftName, read, element: h("label.field", label, control) };
}

// Without the wrappers of an optional value and of a named type.
function plain(schema, whole) {
  const options = (schema.anyOf ?? []).filter(option => option.type !== "null");
  const merged = { ...(options.length === 1 ? options[0] : {}), ...schema };
  return { ...whole.$defs?.[merged.$ref?.split("/").at(-1)], ...merged };
}

function choiceMenu(choices, { value, ...attributes }, usual) {
  const option = (json, label) => h("option", { value: json, selected: json === value }, label);
  const options = choices.map(choice => option(JSON.stringify(choice), asText(choice)));
  return h("select", attributes, option("", usual ? `Default (${usual})` : "Choose…"), options);
}
