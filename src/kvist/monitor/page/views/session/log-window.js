// The range of consecutive entries that the page has loaded. It never grows past MOST entries.

import { get } from "../../lib/api.js";
import { sessionUrl } from "../../lib/urls.js";

const PAGE = 200;
const MOST = 600;

export class LogWindow {
  entries = [];
  #loading = null;

  constructor(id, length, signal) {
    Object.assign(this, { id, length, signal });
  }

  get first() {
    return this.entries[0]?.seq ?? 1;
  }

  get last() {
    return this.entries.at(-1)?.seq ?? 0;
  }

  get isAtEnd() {
    return this.last >= this.length;
  }

  get isLoading() {
    return this.#loading !== null;
  }

  has(seq) {
    return seq >= this.first && seq <= this.last;
  }

  loadEnd() {
    return this.#load({}, page => page);
  }

  loadAround(seq) {
    return this.#load({ after: Math.max(0, Math.min(seq - PAGE / 2, this.length - PAGE)) }, page => page);
  }

  loadEarlier() {
    return this.#load({ until: this.first - 1 }, page => [...page, ...this.entries].slice(0, MOST));
  }

  loadLater() {
    return this.#load({ after: this.last }, page => [...this.entries, ...page].slice(-MOST));
  }

  // Entries from the stream. Older ones make room for them only if `mayDrop`, since they may be being read.
  take(entries, mayDrop) {
    this.length = Math.max(this.length, entries.at(-1)?.seq ?? 0);
    const fresh = entries.filter(({ seq }) => seq > this.last);
    if (this.isLoading || fresh[0]?.seq !== this.last + 1) return;
    const all = [...this.entries, ...fresh];
    this.entries = mayDrop ? all.slice(-Math.max(PAGE, this.entries.length)) : all.slice(0, MOST);
  }

  // The load that is under way rejects with an AbortError.
  stopLoading() {
    this.#loading?.abort();
    this.#loading = null;
  }

  async #load(query, joined) {
    this.stopLoading();
    const mine = (this.#loading = new AbortController());
    try {
      const signal = AbortSignal.any([this.signal, mine.signal]);
      const reply = await get(sessionUrl(this.id, "entries"), { ...query, limit: PAGE, brief: 1 }, signal);
      this.entries = joined(reply.entries);
      this.length = Math.max(this.length, reply.length);
    } finally {
      if (this.#loading === mine) this.#loading = null;
    }
  }
}
