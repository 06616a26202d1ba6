// Packs strands into the rows of their lanes, and bars into the rows of their strands.

const ROW = 28;
const THIN_ROW = 11;
const ROOMY_ROWS = 8;
const MOST_ROWS = 32;
const PADDING = 12;
const ORDER = ["person", "program", "agent"];

// Gives each bar its `top` and `height`, and each arrow its `from` and `to`.
export function placeInLanes(flow, { end, top }) {
  const strands = strandsOf(flow, end);
  const groups = Map.groupBy(strands.values(), ({ lane }) => `${lane.kind} ${lane.name}`);
  const lanes = [...groups.values()].map(members => ({ ...members[0].lane, strands: members }));
  lanes.sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind));
  for (const lane of lanes) top += fillLane(lane, top);
  for (const arrow of flow.arrows) {
    [arrow.from, arrow.to] = [strands.get(arrow.source), strands.get(arrow.target)];
  }
  return { lanes, height: top };
}

function strandsOf(flow, end) {
  const strands = new Map();
  for (const [number, strand] of Object.entries(flow.strands)) {
    strands.set(Number(number), { ...strand, bars: [], left: Infinity, right: strand.open ? end : 0 });
  }
  const extend = (number, left, right) => {
    const strand = strands.get(number);
    Object.assign(strand, { left: Math.min(strand.left, left), right: Math.max(strand.right, right) });
    return strand;
  };
  for (const bar of flow.bars) extend(bar.strand, bar.left, bar.right).bars.push(bar);
  for (const { source, target, x } of flow.arrows) for (const number of [source, target]) extend(number, x, x);
  return strands;
}

function fillLane(lane, top) {
  // The person's bars share one block, since the person's strands stand for no stack.
  const isPerson = lane.kind === "person";
  const blocks = isPerson ? [{ bars: lane.strands.flatMap(strand => strand.bars), left: 0 }] : lane.strands;
  for (const block of blocks) block.rows = pack(block.bars);
  lane.rows = pack(blocks);
  const shown = Math.min(lane.rows, MOST_ROWS);
  const pitch = shown > ROOMY_ROWS ? THIN_ROW : ROW;
  const middle = row => top + PADDING + ((row % shown) + 0.5) * pitch;
  const height = pitch === ROW ? ROW - 6 : THIN_ROW - 2;
  for (const block of blocks) {
    for (const bar of block.bars) Object.assign(bar, { lane, height, top: middle(block.row + bar.row) - height / 2 });
  }
  for (const strand of lane.strands) strand.y = middle(isPerson ? (strand.bars[0]?.row ?? 0) : strand.row);
  Object.assign(lane, { top, y: middle(0), height: shown * pitch + 2 * PADDING, overlaps: lane.rows > shown });
  return lane.height;
}

// Gives each item the first `row` where it and its `rows` fit, and returns how many are used.
function pack(items) {
  const ends = [];
  for (const item of items.toSorted((a, b) => a.left - b.left)) {
    const rows = item.rows ?? 1;
    let row = 0;
    for (let probe = 0; probe < row + rows; probe++) if (ends[probe] > item.left) row = probe + 1;
    for (let taken = row; taken < row + rows; taken++) ends[taken] = item.right;
    item.row = row;
  }
  return Math.max(ends.length, 1);
}
