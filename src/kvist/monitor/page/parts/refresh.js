// Keeps a view current: one request at a time, and less often when the server is slow.

import { fill } from "../lib/dom.js";
import { on } from "../lib/live.js";
import { errorNote } from "./notices.js";

const REST_MILLISECONDS = 250;

// Loads and draws now, and again on each of `events`, which a new connection brings too.
// `ready` settles with the first drawing, and later failures are told in `errors`.
// `refresh` loads at once, and makes any earlier reply void.
export function autoRefresh({ load, draw, errors, signal, events = ["store"] }) {
  let latest = 0;
  let isStale = false;
  let isBusy = false;

  async function refresh() {
    const mine = ++latest;
    const isWanted = () => mine === latest && !signal.aborted;
    try {
      const data = await load();
      if (!isWanted()) return;
      fill(errors);
      draw(data);
    } catch (error) {
      if (!isWanted()) return;
      fill(errors, errorNote(error));
      if (error.status === undefined) reportError(error);
    }
  }

  async function catchUp() {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    await Promise.allSettled([ready]);
    while (isStale && !signal.aborted) {
      isStale = false;
      const began = performance.now();
      await refresh();
      await pause(REST_MILLISECONDS + performance.now() - began);
    }
    isBusy = false;
  }

  // Before the first load, so that what changes while it is under way is not missed.
  for (const name of events) on(name, catchUp, signal);
  const ready = load().then(data => signal.aborted || draw(data));
  return { ready, refresh };
}

export const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
