// Numbers, times and values in words.

import { h } from "./dom.js";

export const grouped = new Intl.NumberFormat("en").format;

// A count that was cut short is a least value.
export const atLeast = (number, isCut) => `${grouped(number)}${isCut ? "+" : ""}`;

export const counted = (number, noun, plural = `${noun}s`) =>
  `${grouped(number)} ${number === 1 ? noun : plural}`;

export const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

export const tokens = usage => (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);

export function cost(dollars) {
  if (dollars == null) return "–";
  return dollars > 0 && dollars < 0.0001 ? "<$0.0001" : `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`;
}

// From a minute on it has two units, since "1 h" would be far from 119 minutes.
export function duration(seconds) {
  if (seconds < 0.9995) return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const [whole, part, unit] = seconds < 3600 ? [60, 1, "s"] : seconds < 86400 ? [3600, 60, "min"] : [86400, 3600, "h"];
  const rest = Math.floor((seconds % whole) / part);
  return rest ? `${roughly(seconds)} ${rest} ${unit}` : roughly(seconds);
}

export function roughly(seconds) {
  if (seconds < 60) return duration(seconds);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86400 ? `${Math.floor(seconds / 3600)} h` : counted(Math.floor(seconds / 86400), "day");
}

export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);

export const localTime = time => new Date(time * 1000).toLocaleString();

// "3 min ago" or "in 2 h", which keeps itself current.
export const age = time => h("time", { "data-time": time, title: localTime(time) }, distance(time));

export const asText = value => (typeof value === "string" ? value : JSON.stringify(value ?? null));

export const oneLine = value => asText(value).replace(/\s+/g, " ").trim();

export const argumentList = values =>
  values?.constructor === Object
    ? Object.entries(values).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")
    : oneLine(values ?? "");

function distance(time) {
  const past = Date.now() / 1000 - time;
  if (past > -1 && past < 10) return "just now";
  return past > 0 ? `${roughly(past)} ago` : `in ${roughly(-past)}`;
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-time]")) {
    time.textContent = distance(Number(time.dataset.time));
  }
}, 5000);
