// Keeps a picture current: one request at a time, and the slower the server, the rarer.

import { fill } from "../../lib/dom.js";
import { on } from "../../lib/live.js";
import { errorNote } from "../../parts/notices.js";

const REST_MILLISECONDS = 200;

// Calls `refresh` on each of `events`, and after a lost connection. A failure is told in `notice`.
export function keepCurrent({ events, refresh, notice, signal }) {
  let isStale = false;
  let isBusy = false;

  async function catchUp() {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      const began = performance.now();
      await refresh().then(() => fill(notice), tell);
      await new Promise(resolve => setTimeout(resolve, REST_MILLISECONDS + performance.now() - began));
    }
    isBusy = false;
  }

  function tell(error) {
    if (signal.aborted || error.status === 0) return; // the shell says when the connection is lost
    fill(notice, errorNote(error));
    if (error.status === undefined) reportError(error);
  }

  for (const name of events) on(name, catchUp, signal);
  on("connection", isUp => isUp && catchUp(), signal);
}
