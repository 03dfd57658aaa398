// The message field, the choice of agent, and the suggestions that a new conversation opens with.

import { listAgents, startRun } from "./api.js";
import { button, byId, el, fill } from "./dom.js";
import { explain } from "./widgets.js";

/** @import { Agent, Run } from "./types.js" */

/** Each is offered if the agent has its tool. */
const SUGGESTIONS = [
  ["web_search", "Find this week's news on fusion power, with sources"],
  ["weather", "Which is warmer right now, Lisbon or Athens?"],
  ["python", "Plot a damped sine wave"],
  ["calculator", "What is 2,500 at 4% a year worth after 12 years?"],
  ["clock", "What day of the week is it?"],
];

const touchScreen = matchMedia("(pointer: coarse)");
const form = byId("composer", HTMLFormElement);
const field = byId("message", HTMLTextAreaElement);
const agentChoice = byId("agent", HTMLSelectElement);
const sendButton = byId("send", HTMLButtonElement);
const stopButton = byId("stop", HTMLButtonElement);
const trouble = byId("trouble", HTMLElement);

/** @param {unknown} error null clears it */
export function showTrouble(error) {
  trouble.hidden = error === null;
  trouble.textContent = error === null ? "" : explain(error);
}

export class Composer {
  /** @type {string | undefined} */
  #conversationId;
  /** Sending the same request again after a failure reuses its key, in case the first did arrive. */
  #unconfirmed = { request: "", key: "" };
  #onStarted;

  /** @param {{onStarted: (run: Run) => void, onStop: () => void}} listener */
  constructor({ onStarted, onStop }) {
    this.#onStarted = onStarted;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    stopButton.addEventListener("click", onStop);
    field.addEventListener("input", () => this.#setDraft(field.value));
    field.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") onStop();
      // A touch keyboard has no Shift+Enter, so there Enter adds a line.
      if (event.key === "Enter" && !event.shiftKey && !touchScreen.matches) {
        event.preventDefault();
        this.#send();
      }
    });
  }

  /** @param {string | undefined} conversationId */
  open(conversationId) {
    this.#conversationId = conversationId;
    this.#setDraft(sessionStorage.getItem(this.#draftSlot) ?? "");
    showTrouble(null);
    // Its keyboard would cover the conversation.
    if (!touchScreen.matches) this.focus();
  }

  focus() {
    field.focus();
  }

  /** @param {boolean} running */
  setRunning(running) {
    if (!running && document.activeElement === stopButton) this.focus();
    [sendButton.hidden, stopButton.hidden] = [running, !running];
  }

  async loadAgents() {
    const { items } = await listAgents();
    fill(agentChoice, ...items.map(({ name, description }) => el("option", { value: name, title: description }, name)));
    const preferred = [localStorage.getItem("errand.agent"), "default", items[0]?.name];
    agentChoice.value = preferred.find((name) => items.some((agent) => agent.name === name)) ?? "";
    agentChoice.hidden = items.length < 2;
    agentChoice.onchange = () => {
      localStorage.setItem("errand.agent", agentChoice.value);
      this.#suggest(items[agentChoice.selectedIndex]);
    };
    this.#suggest(items[agentChoice.selectedIndex]);
  }

  /** @param {Agent | undefined} agent */
  #suggest(agent) {
    const choose = (/** @type {string} */ text) => {
      this.#setDraft(text);
      this.focus();
    };
    const offered = SUGGESTIONS.filter(([tool]) => agent?.tools.includes(tool)).slice(0, 4);
    fill(byId("suggestions", HTMLElement), ...offered.map(([, text]) => button({}, () => choose(text), text)));
  }

  get #draftSlot() {
    return `errand.draft:${this.#conversationId ?? ""}`;
  }

  /** @param {string} text */
  #setDraft(text) {
    field.value = text;
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
    sendButton.disabled = !text.trim();
    sessionStorage.setItem(this.#draftSlot, text);
  }

  async #send() {
    if (sendButton.disabled || sendButton.hidden || field.readOnly) return;
    const fields = {
      user_input: field.value,
      conversation_id: this.#conversationId,
      agent: agentChoice.value || undefined,
    };
    const [request, slot] = [JSON.stringify(fields), this.#draftSlot];
    // `randomUUID` is missing on plain HTTP.
    if (request !== this.#unconfirmed.request)
      this.#unconfirmed = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    field.readOnly = true;
    showTrouble(null);
    try {
      const run = await startRun(fields, this.#unconfirmed.key);
      this.#unconfirmed.request = "";
      sessionStorage.removeItem(slot);
      // Another conversation may have been opened meanwhile.
      if (slot !== this.#draftSlot) return;
      this.#setDraft("");
      this.#onStarted(run);
    } catch (error) {
      showTrouble(error);
    } finally {
      field.readOnly = false;
    }
  }
}
