// A program's listing, with its lines marked.

import { h } from "../lib/dom.js";

const HEAD = /^(\s*)((?:tool|call)(?= )|\w+|\S)((?<=tool|call) \S+)?/;
const VARIABLE = /((?<!\{)\{[\p{L}_][\p{L}\p{N}_.-]*\}| -> [\p{L}\p{N}_, ]+$)/u;

// `line` is the current one, `next` are those to come, and `problems` are a check's findings.
export function listingView(listing, { line = 0, next = [], problems = [] } = {}) {
  const lines = listing.split(/\r?\n/).map((text, index) => {
    const number = index + 1;
    const faults = problems.filter(problem => problem.line === number);
    const mark = faults.length ? "faulty" : next.includes(number) && number !== line ? "next" : null;
    return h(
      "li",
      { class: mark, "aria-current": number === line && "step" },
      h("code", highlighted(text)),
      faults.map(fault => h("span.fault", fault.message)),
    );
  });
  return h("ol.listing", lines);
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
