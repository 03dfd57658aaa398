// The message field, with Send and Stop.

import { AgentPicker } from "./agents.js";
import { cancelRun } from "./api.js";
import { byId } from "./dom.js";
import { Draft } from "./draft.js";
import { PressGuard } from "./guard.js";
import { explain } from "./widgets.js";

/** @import { Run } from "./types.js" */

const touchScreen = matchMedia("(pointer: coarse)");
const form = byId("composer", HTMLFormElement);
const field = byId("message", HTMLTextAreaElement);
const sendButton = byId("send", HTMLButtonElement);
const stopButton = byId("stop", HTMLButtonElement);
const trouble = byId("trouble", HTMLElement);

// The two buttons take turns in one place, so a double-click on one would also press the other.
const sendGuard = new PressGuard("#send");
const stopGuard = new PressGuard("#stop", { allowsBursts: true });

/** @param {unknown} error null clears it */
export function showTrouble(error) {
  trouble.hidden = error === null;
  trouble.textContent = error === null ? "" : explain(error);
}

export class Composer {
  #draft = new Draft(undefined);
  #picker = new AgentPicker((text) => {
    this.#setText(text);
    this.focus();
  });
  /** @type {Promise<string | undefined>} the agent that the picker opened with */
  #agent = Promise.resolve(undefined);
  /** @type {{runId: string, isOwn: boolean} | undefined} */
  #running;
  #wasStopped = false;
  #onStarted;

  /** @param {(run: Run, isOpen: boolean) => void} onStarted `isOpen` is false if the user has gone elsewhere since */
  constructor(onStarted) {
    this.#onStarted = onStarted;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    stopButton.addEventListener("click", () => this.#stop());
    field.addEventListener("input", () => this.#setText(field.value));
    field.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape" && !event.repeat && (this.#running?.isOwn || !stopGuard.isHeld)) this.#stop();
      // A touch keyboard has no Shift+Enter, so there Enter adds a line.
      if (event.key === "Enter" && !event.shiftKey && !touchScreen.matches) {
        event.preventDefault();
        this.#send();
      }
    });
  }

  /** @param {string | undefined} conversationId */
  open(conversationId) {
    this.#draft = new Draft(conversationId);
    this.#showText();
    showTrouble(null);
    this.#agent = this.#picker.open(this.#draft);
    this.#agent.catch(showTrouble);
    // Its keyboard would cover the conversation.
    if (!touchScreen.matches) this.focus();
  }

  focus() {
    field.focus();
  }

  /** @param {{runId: string, isOwn: boolean} | undefined} running the run that Stop stops */
  setRunning(running) {
    if (running?.runId === this.#running?.runId) return;
    if (running) stopGuard.hold();
    else if (this.#wasStopped) sendGuard.hold();
    if (!running && document.activeElement === stopButton) this.focus();
    [this.#running, this.#wasStopped] = [running, false];
    [sendButton.hidden, stopButton.hidden] = [Boolean(running), !running];
  }

  #stop() {
    // While a message is on its way, the run to stop is not known yet.
    if (!this.#running || field.readOnly) return;
    this.#wasStopped = true;
    cancelRun(this.#running.runId).catch(showTrouble);
  }

  /** @param {string} text */
  #setText(text) {
    this.#draft.edit(text);
    this.#showText();
  }

  #showText() {
    field.value = this.#draft.text;
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
    sendButton.disabled = !field.value.trim();
  }

  async #send() {
    if (sendButton.disabled || sendButton.hidden || field.readOnly) return;
    const draft = this.#draft;
    field.readOnly = true;
    showTrouble(null);
    try {
      const agent = draft.agent ?? (await this.#agent.catch(() => this.#picker.open(draft)));
      const run = await draft.send(agent);
      const isOpen = draft.conversationId === this.#draft.conversationId;
      if (isOpen) {
        this.#draft.discard();
        this.#agent = Promise.resolve(run.agent);
        this.#showText();
      }
      this.#onStarted(run, isOpen);
    } catch (error) {
      showTrouble(error);
    } finally {
      field.readOnly = false;
    }
  }
}
