// One plan: its steps as a live graph, and below it what the chosen step did.

import { button, el, fill } from "./dom.js";
import { Graph } from "./graph.js";
import { badge } from "./widgets.js";

/** @import { Plan, Step } from "./types.js" */

export class PlanView {
  /** @type {Map<number, StepView>} */
  steps = new Map();
  #graph;

  /** @param {Plan} plan */
  constructor({ goal, summary, steps }) {
    for (const step of steps) this.steps.set(step.id, new StepView(step, () => this.#toggle(step.id)));
    const views = [...this.steps.values()];
    this.#graph = new Graph(views.map(({ step, node }) => ({ ...step, node })));
    const heading = el("p", { class: "goal", dir: "auto" }, el("strong", {}, goal), el("span", {}, summary));
    this.element = el(
      "section",
      { class: "plan", "aria-label": "Plan" },
      heading,
      this.#graph.element,
      ...views.map(({ detail }) => detail),
    );
  }

  /**
   * @param {number} id
   * @param {string} status
   */
  setStatus(id, status) {
    this.steps.get(id)?.show(status);
    this.#graph.markLinesTo(id, status);
  }

  /** The run is over, so nothing in the plan is still going. */
  end() {
    for (const [id, { status }] of this.steps) {
      if (status === "pending") this.setStatus(id, "skipped");
      if (status === "running" || status === "awaiting_approval") this.setStatus(id, "stopped");
    }
  }

  /** @param {number} chosen */
  #toggle(chosen) {
    for (const [id, { node, detail }] of this.steps) {
      detail.hidden = id !== chosen || !detail.hidden;
      node.ariaExpanded = String(!detail.hidden);
    }
  }
}

class StepView {
  status = "pending";
  attempt = 1;
  /** Whether one of its calls has an unknown outcome. */
  isInDoubt = false;
  #state = el("span", { class: "state" });
  #doubt = el("span", { class: "state" });

  /**
   * @param {Step} step
   * @param {() => void} onChosen
   */
  constructor(step, onChosen) {
    this.step = step;
    const label = el("span", { class: "label", dir: "auto" }, el("b", {}, `${step.id}`), " ", step.description);
    this.node = button({ class: "step", "aria-expanded": "false" }, onChosen, label, this.#state, this.#doubt);
    this.detail = el(
      "div",
      { class: "step-detail", hidden: "" },
      el("p", {}, el("strong", {}, `Step ${step.id}: `), step.description),
      step.depends_on.length > 0 && el("p", { class: "muted" }, `After step ${step.depends_on.join(", ")}`),
      step.expected_output && el("p", { class: "muted" }, `Expected: ${step.expected_output}`),
    );
    this.show(this.status);
  }

  /** @param {string} status */
  show(status) {
    this.status = status;
    // "Failed" would say that nothing happened.
    const shown = this.isInDoubt && status === "failed" ? "interrupted" : status;
    this.node.dataset.status = shown;
    const remark = this.attempt > 1 ? `try ${this.attempt}` : this.step.tool;
    fill(this.#state, badge(shown), remark && el("code", {}, remark));
    fill(this.#doubt, this.isInDoubt && shown !== "interrupted" && badge("interrupted"));
  }
}
