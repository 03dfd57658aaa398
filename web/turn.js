// One run on the page: the request, the work, approvals, plots, the answer and what it cost.

import { readRun } from "./api.js";
import { approvalView, plotView } from "./calls.js";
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

/** @param {Pick<Message, "role" | "content">} message */
export function messageView({ role, content }) {
  return role === "user" ? el("p", { class: "request", dir: "auto" }, content) : new MarkdownView(content).element;
}

export class Turn {
  #work = new WorkView();
  #plots = el("div", { class: "plots" });
  #answer = new MarkdownView();
  #approvals = el("div", { class: "approvals" });
  #progress = el("div", { class: "progress", role: "status" });
  #ending = el("div", { class: "ending" });
  /** @type {Map<string, HTMLElement>} */
  #awaiting = new Map();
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
    const request = messageView({ role: "user", content: run.user_input });
    const reply = [
      this.#work.element,
      this.#plots,
      this.#answer.element,
      this.#approvals,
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
    return ["completed", "failed", "cancelled"].includes(this.run.status);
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
        this.#ask(update);
        break;
      case "tool_result":
        this.#withdraw(update.call_id);
        this.#showPlots(update);
        break;
      case "run_finished":
        this.run = update.run;
        fill(this.#approvals);
        this.#showEnding();
    }
    this.#showProgress();
  }

  /** @param {ToolCall} call */
  async #ask(call) {
    const onDecided = () => {
      this.#withdraw(call.call_id);
      this.#work.showCall({ ...call, status: "pending" });
    };
    this.#awaiting.set(call.call_id, this.#approvals.appendChild(approvalView(this.run.run_id, call, onDecided)));
    // A decision is no event, so after a reload only the run tells whether this one was already made.
    const run = await readRun(this.run.run_id).catch(() => null);
    if (run?.tool_calls.some((it) => it.call_id === call.call_id && it.status === "pending")) onDecided();
  }

  /** @param {string} callId */
  #withdraw(callId) {
    this.#awaiting.get(callId)?.remove();
    this.#awaiting.delete(callId);
    this.#showProgress();
  }

  /** @param {ToolCall} call */
  #showPlots({ artifacts, tool }) {
    this.#plots.append(...artifacts.map(({ artifact_id }) => plotView(this.run.run_id, artifact_id, tool)));
  }

  #showProgress() {
    const [picture, text] = this.#activity();
    // Writing the same words again would make a screen reader repeat them.
    if (text !== this.#progress.textContent) fill(this.#progress, picture && icon(picture), text);
  }

  #activity() {
    if (this.isOver) return ["", ""];
    if (!this.#isConnected) return ["spinner", "Connection lost. The run goes on; reconnecting…"];
    if (this.#awaiting.size > 0) return ["shield", "Waiting for your approval"];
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
