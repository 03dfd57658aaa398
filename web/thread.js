// The open conversation: its latest messages, earlier ones on request, and the run that is going.

import { hasStatus, listMessages, readConversation, readRun } from "./api.js";
import { button, el, fill } from "./dom.js";
import { userSlot } from "./key.js";
import { Turn, isOver, messageView } from "./turn.js";
import { failure, notice } from "./widgets.js";

/** @import { Conversation, Run } from "./types.js" */

const PAGE_MESSAGES = 30;

/** @param {string} conversationId */
const ownRunSlot = (conversationId) => userSlot(`run:${conversationId}`);

/**
 * Notes that this tab started the run, so that Stop means this one even after a reload.
 * @param {Run} run
 */
export const markAsOwn = (run) => sessionStorage.setItem(ownRunSlot(run.conversation_id), run.run_id);

export class Thread {
  #earlier = el("div", { class: "earlier" });
  #entries = el("div", { class: "entries" });
  #trouble = el("div", { role: "alert" });
  element = el("div", {}, this.#earlier, this.#entries, this.#trouble);
  /** @type {Conversation | undefined} */
  conversation;
  /** @type {Map<string, Turn>} by run id */
  #turns = new Map();
  /** The messages on the page have indexes from `#first` up to `#end`. */
  #first = 0;
  #end = 0;
  #loading = Promise.resolve();
  #closer = new AbortController();
  #onChange;

  /**
   * @param {string} id
   * @param {() => void} onChange called when the conversation or its running turn has changed
   */
  constructor(id, onChange) {
    this.id = id;
    this.#onChange = onChange;
  }

  /** The run that Stop stops: the one that this tab started, or else the one that it is watching. */
  get running() {
    const own = sessionStorage.getItem(ownRunSlot(this.id));
    if (own && !this.#turns.get(own)?.isOver) return { runId: own, isOwn: true };
    const turn = [...this.#turns.values()].find((turn) => !turn.isOver);
    return turn && { runId: turn.run.run_id, isOwn: false };
  }

  close() {
    this.#closer.abort();
  }

  /** Catches up with what was said since the last look, here or by another client. */
  refresh() {
    return this.#load(async () => {
      const conversation = (this.conversation = await readConversation(this.id));
      const end = conversation.message_count;
      const isFirstLook = this.#end === 0;
      if (isFirstLook) this.#first = this.#end = Math.max(0, end - PAGE_MESSAGES);
      while (this.#end < end) {
        const next = Math.min(end, this.#end + PAGE_MESSAGES);
        this.#entries.append(...(await this.#entriesFor(this.#end, next)));
        this.#end = next;
      }
      await this.#showOwnRun();
      if (isFirstLook) [...this.#turns.values()].at(-1)?.watch();
    });
  }

  /** A queued run has no message yet, so catching up does not bring it. */
  async #showOwnRun() {
    const slot = ownRunSlot(this.id);
    const own = sessionStorage.getItem(slot);
    if (!own) return;
    if (!this.#turns.has(own)) {
      const run = await readRun(own).catch((error) => (hasStatus(error, 404) ? undefined : Promise.reject(error)));
      if (run && !isOver(run)) this.#entries.append(this.#turnOf(run).element);
    }
    const isGoing = this.#turns.get(own)?.isOver === false;
    if (!isGoing && sessionStorage.getItem(slot) === own) sessionStorage.removeItem(slot);
  }

  #loadEarlier() {
    return this.#load(async () => {
      const from = Math.max(0, this.#first - PAGE_MESSAGES);
      if (from === this.#first) return;
      const entries = await this.#entriesFor(from, this.#first);
      const wasFirst = this.#entries.firstElementChild;
      this.#entries.prepend(...entries);
      this.#first = from;
      wasFirst?.scrollIntoView({ block: "center" });
    });
  }

  /**
   * One load at a time, so that no message is added twice.
   * @param {() => Promise<void>} job
   * @returns {Promise<void>}
   */
  #load(job) {
    const attempt = async () => {
      try {
        await job();
        fill(this.#trouble);
      } catch (error) {
        if (hasStatus(error, 404)) this.#showMissing();
        else
          fill(
            this.#trouble,
            failure(error, () => this.#load(job)),
          );
      }
      fill(this.#earlier, this.#first > 0 && button({}, () => this.#loadEarlier(), "Show earlier messages"));
      this.#onChange();
    };
    return (this.#loading = this.#loading.then(attempt));
  }

  #showMissing() {
    [this.conversation, this.#first, this.#end] = [undefined, 0, 0];
    this.#turns.clear();
    sessionStorage.removeItem(ownRunSlot(this.id));
    fill(this.#entries);
    fill(this.#trouble, notice("idle", "There is no such conversation. It may have been erased."));
  }

  /**
   * A run's two messages are one turn; a message that was appended or imported stands alone.
   * @param {number} from
   * @param {number} to
   */
  async #entriesFor(from, to) {
    const { items } = await listMessages(this.id, from, to);
    const unread = new Set(items.flatMap(({ run_id }) => (run_id && !this.#turns.has(run_id) ? run_id : [])));
    const runs = await Promise.all([...unread].map(readRun));
    return items.flatMap((message) => {
      if (!message.run_id) return messageView(message);
      const run = runs.find(({ run_id }) => run_id === message.run_id);
      return run && !this.#turns.has(run.run_id) ? this.#turnOf(run).element : [];
    });
  }

  /** @param {Run} run */
  #turnOf(run) {
    const turn = new Turn(run, this.#closer.signal);
    this.#turns.set(run.run_id, turn);
    if (!turn.isOver) {
      turn.watch().then(() => {
        if (this.#closer.signal.aborted) return;
        this.#onChange();
        this.refresh();
      });
    }
    return turn;
  }
}
