// Two sessions side by side, or without the second, a list to pick it from.

import { showPicker } from "./compare/picker.js";
import { showSides } from "./compare/sides.js";
import { sessionFrame } from "./session/frame.js";

export default async function compare({ main, params: { id, other }, query, signal }) {
  const frame = await sessionFrame({ main, id, tab: "compare", signal });
  await (other ? showSides({ frame, other, query, signal }) : showPicker({ frame, query, signal }));
}
