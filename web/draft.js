// A message that has not been sent yet. The tab keeps one for each conversation, across reloads.

import { hasStatus, startRun } from "./api.js";
import { userSlot } from "./key.js";

/** @import { StartRequest } from "./types.js" */

export class Draft {
  /**
   * `agent` is set once the user picks one. `attempt` is the last send, which may have arrived though no reply did.
   * @type {{text: string, agent?: string, attempt?: {request: StartRequest, key: string}}}
   */
  #state;
  #slot;

  /** @param {string | undefined} conversationId undefined for a new conversation */
  constructor(conversationId) {
    this.conversationId = conversationId;
    this.#slot = userSlot(`draft:${conversationId ?? ""}`);
    this.#state = JSON.parse(sessionStorage.getItem(this.#slot) ?? '{"text": ""}');
  }

  get text() {
    return this.#state.text;
  }

  get agent() {
    return this.#state.agent;
  }

  /** @param {{text?: string, agent?: string, attempt?: {request: StartRequest, key: string}}} changes */
  update(changes) {
    sessionStorage.setItem(this.#slot, JSON.stringify(Object.assign(this.#state, changes)));
  }

  /** @param {string} text */
  edit(text) {
    const words = text.trim();
    // A field that was emptied or typed over holds one letter at most. What follows is a new message, whatever it says.
    const isNew = words.length < 2 && words !== this.#state.attempt?.request.user_input.trim();
    this.update(isNew ? { text, attempt: undefined } : { text });
  }

  discard() {
    this.#state = { text: "" };
    sessionStorage.removeItem(this.#slot);
  }

  /**
   * The same words for the same agent repeat the last attempt exactly, so that they run once.
   * @param {string | undefined} agent
   */
  async send(agent) {
    let { attempt } = this.#state;
    if (attempt?.request.user_input.trim() !== this.text.trim() || attempt.request.agent !== agent) {
      const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
      const request = { user_input: this.text, conversation_id: this.conversationId, agent, timezone };
      // `randomUUID` is missing on plain HTTP.
      attempt = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    const { request, key } = attempt;
    const start = () => {
      this.update({ agent, attempt });
      return startRun(request, key);
    };
    const run = await start().catch((error) => {
      // The browser may know a zone that the service does not.
      if (!hasStatus(error, 422) || !/^\W*timezone\b/.test(error.message)) throw error;
      delete request.timezone;
      return start();
    });
    this.discard();
    return run;
  }
}
