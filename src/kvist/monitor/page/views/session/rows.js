// The rows' elements. One that has not changed is left alone, so that focus and selected text stay.

import { arrange, fill, h } from "../../lib/dom.js";
import { compact, duration, tokens } from "../../lib/format.js";
import { entryUrl } from "../../lib/urls.js";
import { icon } from "../../parts/icons.js";
import { summarize, hasFailed, outcome } from "./summary.js";
import { isOpen, seqOf } from "./pairing.js";
import { colourOf, railsOf, railsView } from "./rails.js";

export function rowList({ id, parent, inherited }) {
  const element = h("div.log-rows");
  const origin = parent && h("a", { href: entryUrl(parent, inherited) }, parent);
  const forkMark = h("p.fork-mark", icon("fork"), h("span.clipped", `Entries up to ${inherited} come from `, origin));
  let drawn = new Map();

  // `status` is the session's, or null if the results of open calls may be in the part that is not loaded.
  function draw(rows, status) {
    const { crossings, count } = railsOf(rows);
    const before = drawn;
    drawn = new Map();
    rows.forEach((row, index) => {
      const wait = isOpen(row) ? waitOf(row, status) : null;
      const looks = JSON.stringify([seqOf(row), wait, crossings[index]]);
      const item = before.get(row.entry.seq) ?? { link: h("a") };
      if (item.looks !== looks) drawRow(item.link, row, wait, crossings[index]);
      drawn.set(row.entry.seq, { link: item.link, looks });
    });
    element.style.setProperty("--rails", count);
    element.style.setProperty("--digits", String(rows.at(-1)?.entry.seq ?? 0).length);
    arrange(element, withForkMark(rows));
  }

  function withForkMark(rows) {
    const links = rows.map(linkOf);
    const count = rows.filter(row => row.entry.seq <= inherited).length;
    const isHere = parent && count > 0 && rows.some(row => seqOf(row) >= inherited);
    return isHere ? links.toSpliced(count, 0, forkMark) : links;
  }

  function drawRow(link, row, wait, crossing) {
    const { entry, result } = row;
    const isReply = entry.kind === "AskOracle" && result;
    const { icon: iconName, tone, says } = summarize(isReply ? result : entry);
    const isForksOwn = parent && result && entry.seq <= inherited && result.seq > inherited;
    const forkTag = isForksOwn && h("span.tag.own", "in this fork");
    link.className = result && hasFailed(result) ? "row failed" : "row";
    link.href = entryUrl(id, seqOf(row));
    Object.assign(link.dataset, { seq: seqOf(row), kind: entry.kind, tone });
    fill(
      link,
      h("span.seq", entry.seq, result && h("span", `–${result.seq}`)),
      railsView(crossing),
      h("span.stack.clipped", { "data-colour": colourOf(crossing.rail), title: entry.stack }, stackName(entry.stack)),
      icon(iconName),
      h(
        "span.says",
        h("span.line", says, isReply && forkTag, lineTag(entry)),
        result && !isReply && h("span.line.result", icon("arrow"), outcome(result), forkTag),
      ),
      h("span.took", wait ? h("span.wait", { "data-wait": wait }, wait) : spent(row)),
    );
  }

  const linkOf = row => drawn.get(row.entry.seq).link;
  return { element, draw, linkOf };
}

// A script counts from its own first line, also inside a longer program.
const lineTag = ({ kind, line }) => line > 0 && kind !== "Choice" && h("span.tag.script-line", `script line ${line}`);

function waitOf({ entry, isDropped }, status) {
  if (isDropped) return "no result";
  if (status === null) return "ends later";
  if (entry.kind === "AskHuman") return "waiting";
  return status === "running" ? "running" : "no result yet";
}

function spent({ entry, result }) {
  const { usage, seconds } = result ?? entry;
  const isTimed = entry.kind === "ToolCall" || entry.kind === "AskOracle";
  const time = seconds ?? (result && (isTimed ? 0 : Math.max(0, result.time - entry.time)));
  const count = tokens(usage);
  return [count > 0 && h("span.tokens", `${compact(count)} tok`), time !== null && h("span", duration(time))];
}

function stackName(stack = "") {
  const [, name, number] = /^(.*?)(#[\d.]+)?$/s.exec(stack);
  return [h("bdi", name), number && h("small", number)];
}
