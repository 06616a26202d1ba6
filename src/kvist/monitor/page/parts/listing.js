// A program's listing, with its lines marked.

import { h } from "../lib/dom.js";

const HEAD = /^(\s*)((?:tool|call)(?= )|\w+|\S)((?<=tool|call) \S+)?/;
const VARIABLE = /((?<!\{)\{[\p{L}_][\p{L}\p{N}_.-]*\}| -> [\p{L}\p{N}_, ]+$)/u;

const MARKED = /^\s*(#.*\n\s*)*#\s*kvist\s*:\s*script\b/i;
const ONLY_A_SCRIPT = /^python\n((?:(?: {2}[^\n]*)?\n)*)end$/;
const PYTHON = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>(?:\b[rbf]{1,2})?)(?<quote>"{3}|'{3}|"|')(?:\\[^]|(?!\k<quote>)[^\\])*(?:\k<quote>|$)/,
    /\b(?<keyword>and|as|assert|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield|None|True|False)\b/,
    /(?<![.\w])(?<name>\w+)(?=\()/,
  ]
    .map(part => part.source)
    .join("|"),
  "g",
);

// The Python of a program that is one script and nothing else, or null.
export const scriptIn = listing => ONLY_A_SCRIPT.exec(listing.trimEnd())?.[1].replace(/(?<=^|\n) {2}/g, "").trimEnd() ?? null;

// A marked script is edited as it was typed, and its lines keep the numbers that its listing has.
export function editable(listing) {
  const script = scriptIn(listing) ?? "";
  return MARKED.test(script) ? script : listing;
}

// `line` is the current one, `next` are those to come, and `problems` are a check's findings.
// A lone script is shown without its `python` and `end`, so that its lines have their own numbers.
export function listingView(listing, { line = 0, next = [], problems = [] } = {}) {
  const script = problems.length ? null : scriptIn(listing);
  const rows = script === null ? programRows(listing) : pythonRows(script);
  const lines = rows.map((row, index) => {
    const number = index + (script === null ? 1 : 2);
    const faults = problems.filter(problem => problem.line === number);
    const mark = faults.length ? "faulty" : next.includes(number) && number !== line ? "next" : null;
    return h(
      "li",
      { class: mark, "aria-current": number === line && "step" },
      h("code", row),
      faults.map(fault => h("span.fault", fault.message)),
    );
  });
  return h("ol.listing", lines);
}

function programRows(listing) {
  if (MARKED.test(listing)) return pythonRows(listing);
  const [lines, rows] = [listing.split(/\r?\n/), []];
  while (rows.length < lines.length) {
    const text = lines[rows.length];
    rows.push(highlighted(text));
    if (text.trim() !== "python") continue;
    const end = lines.indexOf(text.replace("python", "end"), rows.length);
    if (end > rows.length) rows.push(...pythonRows(lines.slice(rows.length, end).join("\n")));
  }
  return rows;
}

function pythonRows(code) {
  const rows = [[]];
  const add = (text, kind) =>
    text.split(/\r?\n/).forEach((piece, index) => {
      if (index) rows.push([]);
      rows.at(-1).push(kind ? h(`span.${kind}`, piece) : piece);
    });
  let done = 0;
  for (const found of code.matchAll(PYTHON)) {
    add(code.slice(done, found.index));
    add(found[0], Object.keys(found.groups).find(kind => found.groups[kind] !== undefined));
    done = found.index + found[0].length;
  }
  add(code.slice(done));
  return rows;
}

function highlighted(text) {
  const [head = "", indent, keyword, name] = HEAD.exec(text) ?? [];
  const rest = text.slice(head.length).split(VARIABLE);
  return [
    indent,
    h("span.keyword", keyword),
    name && h("span.name", name),
    rest.map((piece, index) => (index % 2 ? h("span.variable", piece) : piece)),
  ];
}
