// The tab's one stream of server-sent events. It is read with fetch, since EventSource cannot send
// the token, and it rests while the tab is hidden, since a browser allows a host six connections.

import { open, parseJson } from "./api.js";
import { withQuery } from "./urls.js";

const RETRY_MILLISECONDS = 700;
const SILENCE_MILLISECONDS = 25_000;
const events = new EventTarget();
let followed = null;
let stream = null;

// "store": some session has changed. "connection": true or false.
// And for the session that is followed: "entries", "session" and "gone".
export function on(name, handler, signal) {
  events.addEventListener(name, event => handler(event.detail), { signal });
}

// Until `signal` aborts, the stream also brings this session's entries after number `after`.
export function follow(session, after, signal) {
  if (signal.aborted) return;
  const mine = (followed = { session, after });
  signal.addEventListener("abort", () => followed === mine && ((followed = null), connect()));
  connect();
}

export async function connect() {
  stream?.abort();
  if (document.hidden) return;
  const mine = (stream = new AbortController());
  try {
    await read(await open(withQuery("/events", { ...followed, quick: 1 }), { signal: mine.signal }), mine);
  } catch (error) {
    if (error.status === 401) return;
  }
  if (mine.signal.aborted) return;
  emit("connection", false);
  setTimeout(() => stream === mine && connect(), RETRY_MILLISECONDS);
}

async function read(response, mine) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  emit("connection", true);
  for (let buffer = ""; ; ) {
    const silence = setTimeout(() => reader.cancel(), SILENCE_MILLISECONDS);
    const { value, done } = await reader.read().finally(() => clearTimeout(silence));
    if (done) return;
    const blocks = (buffer + value).split("\n\n");
    buffer = blocks.pop();
    for (const block of blocks) if (!mine.signal.aborted) take(block);
  }
}

function take(block) {
  const field = name => block.split("\n").find(line => line.startsWith(`${name}: `))?.slice(name.length + 2);
  const name = field("event");
  if (name === "entries") followed.after = Number(field("id"));
  if (name) emit(name, parseJson(field("data")));
}

const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

document.addEventListener("visibilitychange", connect);
