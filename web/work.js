// What a run did on the way to its answer: thoughts, plans, tool calls and reviews, folded from its events.

import { CallView, reviewView } from "./calls.js";
import { el } from "./dom.js";
import { icon } from "./icons.js";
import { PlanView } from "./plan.js";
import { count, inWords, notice } from "./widgets.js";

/** @import { Run, ToolCall, Update } from "./types.js" */

export class WorkView {
  #tally = el("span", { class: "muted" });
  #log = el("div", { class: "log" });
  element = el(
    "details",
    { class: "work", hidden: "" },
    el("summary", {}, icon("chevron"), "Work", this.#tally),
    this.#log,
  );
  /** @type {PlanView | undefined} step ids refer to the latest plan */
  #plan;
  #stepCount = 0;
  /** @type {Map<string, CallView>} */
  #calls = new Map();
  /** @type {Map<string, ToolCall>} */
  #unfinished = new Map();

  /**
   * The heading alone, for a run whose events have not been read.
   * @param {Run} run
   */
  summarize({ plans, tool_calls }) {
    this.#count(plans.flatMap(({ steps }) => steps).length, tool_calls.length);
    this.element.hidden &&= plans.length + tool_calls.length === 0;
  }

  /** @param {Update} update */
  apply(update) {
    switch (update.type) {
      case "thought":
        return this.add(el("p", { class: "thought", dir: "auto" }, update.text));
      case "provider_failed":
        return this.add(notice("warn", `The provider ${update.provider} failed: ${inWords(update.kind)}.`));
      case "plan":
        this.#plan = new PlanView(update);
        this.#stepCount += update.steps.length;
        return this.add(this.#plan.element);
      case "step_started": {
        const step = this.#plan?.steps.get(update.step_id);
        if (step) step.attempt = update.attempt;
        return this.#plan?.setStatus(update.step_id, "running");
      }
      case "reflection":
        return this.add(reviewView(update), update.step_id);
      case "step_finished":
        if (update.result) this.add(el("pre", { class: "output result" }, update.result), update.step_id);
        return this.#plan?.setStatus(update.step_id, update.status);
      case "tool_call":
      case "approval_required":
      case "tool_result":
        return this.#showCall(update);
      case "approval_decided": {
        const call = this.#unfinished.get(update.call_id);
        return call && this.#showCall({ ...call, status: update.approve ? "pending" : "denied" });
      }
      case "run_finished":
        for (const id of this.#unfinished.keys()) this.#calls.get(id)?.show("stopped");
        this.#unfinished.clear();
        return this.#plan?.end();
    }
  }

  /** @param {ToolCall} call */
  #showCall(call) {
    const { call_id, step_id, output } = call;
    let view = this.#calls.get(call_id);
    if (view && !this.#unfinished.has(call_id)) return;
    if (!view) {
      this.#calls.set(call_id, (view = new CallView(call)));
      this.add(view.element, step_id);
    }
    // A run that ends before a call is approved reports it as interrupted too.
    const neverRan = call.status === "interrupted" && this.#unfinished.get(call_id)?.status === "awaiting_approval";
    const status = neverRan ? "not_run" : call.status === "pending" ? "running" : call.status;
    view.show(status, output);
    if (output === null) this.#unfinished.set(call_id, call);
    else this.#unfinished.delete(call_id);

    const step = step_id === null ? undefined : this.#plan?.steps.get(step_id);
    if (!step) return;
    step.isInDoubt ||= status === "interrupted";
    const waits = [...this.#unfinished.values()].some(
      (it) => it.step_id === step_id && it.status === "awaiting_approval",
    );
    this.#plan?.setStatus(step.step.id, waits ? "awaiting_approval" : "running");
  }

  /**
   * @param {HTMLElement} entry
   * @param {number | null} stepId
   */
  add(entry, stepId = null) {
    const step = stepId === null ? undefined : this.#plan?.steps.get(stepId);
    (step?.detail ?? this.#log).append(entry);
    this.element.hidden = false;
    this.#count(this.#stepCount, this.#calls.size);
  }

  /** @type {(steps: number, calls: number) => void} */
  #count(steps, calls) {
    const parts = [steps && count(steps, "step"), calls && count(calls, "tool call")];
    this.#tally.textContent = parts.filter(Boolean).join(" · ");
  }
}
