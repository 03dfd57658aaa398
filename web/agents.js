// The choice of agent, and the suggestions that a new conversation opens with.

import { listAgents, listRuns } from "./api.js";
import { button, byId, el, fill } from "./dom.js";
import { userSlot } from "./key.js";

/** @import { Draft } from "./draft.js" */
/** @import { Agent } from "./types.js" */

/** Each is offered if the agent has its tool. */
const SUGGESTIONS = [
  ["web_search", "Find this week's news on fusion power, with sources"],
  ["weather", "Which is warmer right now, Lisbon or Athens?"],
  ["python", "Plot a damped sine wave"],
  ["calculator", "What is 2,500 at 4% a year worth after 12 years?"],
  ["clock", "What day of the week is it?"],
];

/** The agent that was last picked for a new conversation. */
const PREFERRED = userSlot("agent");

const select = byId("agent", HTMLSelectElement);

export class AgentPicker {
  /** @type {Agent[] | undefined} */
  #agents;
  /** @type {Draft | undefined} */
  #draft;
  #onSuggestion;

  /** @param {(text: string) => void} onSuggestion */
  constructor(onSuggestion) {
    this.#onSuggestion = onSuggestion;
    select.addEventListener("change", () => {
      this.#draft?.update({ agent: select.value });
      if (!this.#draft?.conversationId) localStorage.setItem(PREFERRED, select.value);
      this.#show(select.value);
    });
  }

  /**
   * Shows and returns the agent that a draft goes to: the one picked for it, or else its conversation's latest.
   * @param {Draft} draft
   */
  async open(draft) {
    this.#draft = draft;
    const agents = (this.#agents ??= (await listAgents()).items);
    const latest = draft.conversationId ? (await listRuns(draft.conversationId, 1)).items.at(0) : undefined;
    const usual = [localStorage.getItem(PREFERRED), "default", agents.at(0)?.name];
    const name = draft.agent ?? latest?.agent ?? usual.find((name) => agents.some((agent) => agent.name === name));
    if (draft === this.#draft) this.#show(name ?? "");
    return name ?? undefined;
  }

  /** @param {string} chosen */
  #show(chosen) {
    const agents = this.#agents ?? [];
    const agent = agents.find(({ name }) => name === chosen);
    fill(
      select,
      ...agents.map(({ name, description }) => el("option", { value: name, title: description }, name)),
      // The service refuses an agent that is gone, which is better than another one answering unasked.
      !agent && chosen && el("option", { value: chosen, disabled: "" }, chosen),
    );
    select.value = chosen;
    select.hidden = select.length < 2;
    const offered = SUGGESTIONS.filter(([tool]) => agent?.tools.includes(tool)).slice(0, 4);
    const suggestions = offered.map(([, text]) => button({}, () => this.#onSuggestion(text), text));
    fill(byId("suggestions", HTMLElement), ...suggestions);
  }
}
