// One run on the page: the request, the work, approvals, plots, the answer and what it cost.

import { Approvals } from "./approvals.js";
import { artifactView } from "./calls.js";
import { el, fill } from "./dom.js";
import { follow } from "./follow.js";
import { icon } from "./icons.js";
import { MarkdownView } from "./markdown/view.js";
import { copyButton, count, explain, inWords, notice } from "./widgets.js";
import { WorkView } from "./work.js";

/** @import { Message, Run, ToolCall, Update } from "./types.js" */

/** @type {Record<string, string>} */
const CUT_SHORT = {
  step_limit: "The run reached its limit of steps, so this answer may be incomplete.",
  token_budget: "The run used up its tokens, so this answer may be incomplete.",
  deadline: "The run ran out of time, so this answer may be incomplete.",
  length: "The model reached its limit of length, so this answer is cut off.",
  refusal: "The model declined to answer.",
};

/** @param {Run} run */
export const isOver = ({ status }) => ["completed", "failed", "cancelled"].includes(status);

/** @param {Pick<Message, "role" | "content">} message */
export function messageView({ role, content }) {
  return role === "user" ? el("p", { class: "request", dir: "auto" }, content) : new MarkdownView(content).element;
}

export class Turn {
  #work = new WorkView();
  #plots = el("div", { class: "plots" });
  #answer = new MarkdownView();
  #approvals;
  #progress = el("div", { class: "progress", role: "status" });
  #ending = el("div", { class: "ending" });
  #isFollowed = false;
  #isConnected = true;
  #signal;

  /**
   * @param {Run} run
   * @param {AbortSignal} signal ends the following of events, not the run
   */
  constructor(run, signal) {
    this.run = run;
    this.#signal = signal;
    this.#approvals = new Approvals(run.run_id, (call_id, approve) => {
      if (this.isOver) return;
      this.#work.apply({ type: "approval_decided", call_id, approve });
      this.#apply({ type: "approval_decided", call_id, approve });
    });
    const request = messageView({ role: "user", content: run.user_input });
    const reply = [
      el("p", { class: "speaker", "data-agent": run.agent }, run.agent),
      this.#work.element,
      this.#plots,
      this.#answer.element,
      ...this.#approvals.elements,
      this.#progress,
      this.#ending,
    ];
    this.element = el("article", { class: "turn" }, request, ...reply);
    if (this.isOver) {
      for (const call of run.tool_calls) this.#showPlots(call);
      this.#work.summarize(run);
      this.#showEnding();
    }
    // Only the events say which plan a call belongs to, so an old run's are read when its work is unfolded.
    this.#work.element.addEventListener("toggle", () => this.watch());
  }

  get isOver() {
    return isOver(this.run);
  }

  /** Unfolds the work and follows the events. Resolves, for the first caller, when they end. */
  async watch() {
    if (this.#isFollowed) return;
    this.#isFollowed = this.#work.element.open = true;
    const isLive = !this.isOver;
    this.#showProgress();
    try {
      await follow(this.run, this.#signal, {
        onUpdate: (update) => {
          this.#work.apply(update);
          if (isLive) this.#apply(update);
        },
        onConnection: (connected) => {
          this.#isConnected = connected;
          this.#showProgress();
        },
      });
    } catch (error) {
      fill(this.#progress, notice("bad", explain(error)));
    }
  }

  /** @param {Update} update */
  #apply(update) {
    this.run.status = "running";
    switch (update.type) {
      case "token":
        this.#answer.append(update.text);
        break;
      case "answer_reset":
        this.#answer.set("");
        break;
      case "approval_required":
        this.#approvals.ask(update);
        break;
      case "approval_decided":
        this.#approvals.showDecision(update.call_id, update.approve);
        break;
      case "tool_result":
        this.#approvals.finish(update.call_id);
        this.#showPlots(update);
        break;
      case "run_finished":
        this.run = update.run;
        this.#approvals.clear();
        this.#showEnding();
    }
    this.#showProgress();
  }

  /** @param {ToolCall} call */
  #showPlots({ artifacts, tool }) {
    this.#plots.append(...artifacts.map((artifact) => artifactView(this.run.run_id, artifact, tool)));
  }

  #showProgress() {
    const [picture, text] = this.#activity();
    // Writing the same words again would make a screen reader repeat them.
    if (text !== this.#progress.textContent) fill(this.#progress, picture && icon(picture), text);
  }

  #activity() {
    if (this.isOver) return ["", ""];
    if (!this.#isConnected) return ["spinner", "Connection lost. The run goes on; reconnecting…"];
    if (this.#approvals.isWaiting) return ["shield", "Waiting for your approval"];
    if (this.#approvals.isWaitingForAdmin) return ["shield", "Waiting for an admin's approval"];
    if (this.run.status === "queued") return ["spinner", "Waiting for an earlier run…"];
    return ["spinner", this.#answer.text ? "Writing…" : "Working…"];
  }

  #showEnding() {
    const { answer, status, stop_reason, error } = this.run;
    this.#answer.set(answer ?? "");
    const isEarly = stop_reason !== null && stop_reason !== "answered";
    fill(
      this.#ending,
      error && notice("bad", error.detail),
      status === "cancelled" && notice("idle", "Stopped."),
      isEarly && notice("warn", CUT_SHORT[stop_reason] ?? inWords(stop_reason)),
      el("footer", {}, answer && copyButton("Copy the answer", () => answer), ...figures(this.run)),
    );
  }
}

/** @param {Run} run */
function figures({ provider, model, usage, elapsed_ms }) {
  const { input_tokens, output_tokens, model_calls, cost_usd } = usage;
  const split = `${input_tokens} in, ${output_tokens} out`;
  return [
    provider && el("span", {}, `${provider}/${model}`),
    model_calls > 0 && el("span", {}, count(model_calls, "model call")),
    model_calls > 0 && el("span", { title: split }, count(input_tokens + output_tokens, "token")),
    cost_usd !== null && el("span", {}, `$${cost_usd.toFixed(4)}`),
    el("span", {}, elapsed_ms < 1000 ? `${elapsed_ms} ms` : `${(elapsed_ms / 1000).toFixed(1)} s`),
  ];
}
