// The cards that ask whether a run's tool calls may be made, and say what was decided.

import { decide, hasStatus, readRun } from "./api.js";
import { argumentList } from "./calls.js";
import { button, byId, el, fill } from "./dom.js";
import { PressGuard } from "./guard.js";
import { icon } from "./icons.js";
import { explain, notice } from "./widgets.js";

/** @import { ToolCall } from "./types.js" */

const IN_DOUBT =
  "An earlier call like this one may have happened: it was sent, but its outcome is unknown. " +
  "Check before you approve, or it could happen twice.";

const thread = byId("thread", HTMLElement);
let drawnHeight = 0;
const guard = new PressGuard(".approval button", { hasMoved: () => thread.offsetHeight !== drawnHeight });

// A card can move when anything around it changes size. Scrolling is the reader's own doing, so it does not count.
const resizes = new ResizeObserver(() => {
  drawnHeight = thread.offsetHeight;
  guard.hold();
});
for (const element of [thread, byId("scroller", HTMLElement)]) resizes.observe(element);
// A card also comes into view when its tab does, or when a dialog or the drawer over it closes.
for (const name of ["visibilitychange", "close", "toggle"]) addEventListener(name, () => guard.hold(), true);

export class Approvals {
  #cards = el("div", { class: "approvals" });
  /** Decisions made here that came too late. They stay when the cards go. */
  #overruled = el("div", { class: "approvals", role: "alert" });
  elements = [this.#cards, this.#overruled];
  /** @type {Map<string, Card>} by call id, until the call has a result */
  #open = new Map();
  #runId;
  #onDecided;

  /**
   * @param {string} runId
   * @param {(callId: string, approve: boolean) => void} onDecided tells of a decision before its event arrives
   */
  constructor(runId, onDecided) {
    this.#runId = runId;
    this.#onDecided = onDecided;
  }

  get isWaiting() {
    return [...this.#open.values()].some((card) => !card.isDecided && !card.needsAdmin);
  }

  get isWaitingForAdmin() {
    return [...this.#open.values()].some((card) => !card.isDecided && card.needsAdmin);
  }

  /** @param {ToolCall} call */
  ask(call) {
    const card = new Card(call, (approve, reason) => this.#send(call, approve, reason));
    this.#open.set(call.call_id, card);
    this.#cards.append(card.element);
    guard.hold();
  }

  /** @type {(callId: string, approve: boolean) => void} */
  showDecision(callId, approve) {
    this.#open.get(callId)?.showDecision(approve ? "Approved" : "Denied");
  }

  /**
   * The cards go together, so that none slides into the place of another.
   * @param {string} callId a call that has its result
   */
  finish(callId) {
    this.#open.get(callId)?.showDecision("Not run");
    this.#open.delete(callId);
    if (this.#open.size === 0) this.clear();
  }

  clear() {
    this.#open.clear();
    fill(this.#cards);
  }

  /** @type {(call: ToolCall, approve: boolean, reason?: string) => Promise<void>} */
  async #send({ call_id, tool }, approve, reason) {
    try {
      await decide(this.#runId, call_id, { approve, reason });
      this.#onDecided(call_id, approve);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      const run = await readRun(this.#runId);
      const status = run.tool_calls.find((call) => call.call_id === call_id)?.status;
      const wasApproved = status !== "denied";
      const yours = `Your ${approve ? "approval" : "denial"} of ${tool} came too late`;
      if (run.status === "cancelled" && !["ok", "error", "denied"].includes(status ?? "")) {
        return void this.#overruled.append(notice("warn", `${yours}: the run had been stopped.`));
      }
      this.#onDecided(call_id, wasApproved);
      if (wasApproved === approve) return;
      this.#overruled.append(notice("warn", `${yours}: it was already ${wasApproved ? "approved" : "denied"}.`));
    }
  }
}

class Card {
  isDecided = false;
  needsAdmin;
  #title;
  #controls;
  #tool;

  /**
   * @param {ToolCall} call
   * @param {(approve: boolean, reason?: string) => Promise<void>} send
   */
  constructor(call, send) {
    const reason = el("input", { "aria-label": "Reason for denying", placeholder: "Reason, if you deny" });
    const trouble = el("div", { role: "alert" });
    const choose = async (/** @type {boolean} */ approve) => {
      // The focus stays on this card, so that a repeated key press reaches no other.
      this.element.focus({ preventScroll: true });
      this.#controls.disabled = true;
      fill(trouble);
      try {
        await send(approve, (!approve && reason.value.trim()) || undefined);
      } catch (error) {
        fill(trouble, notice("bad", explain(error)));
        this.#controls.disabled = false;
      }
    };
    this.#tool = call.tool;
    this.needsAdmin = call.approver === "admin";
    this.#title = el("span", {}, "Run ", el("code", {}, call.tool), call.may_have_happened ? " again?" : "?");
    if (this.needsAdmin) this.#title.append(" An admin decides.");
    this.#controls = el(
      "fieldset",
      {},
      reason,
      button({}, () => choose(false), "Deny"),
      button({ class: "primary" }, () => choose(true), "Approve"),
    );
    this.element = el(
      "section",
      { class: "approval", tabindex: "-1", "aria-label": `Approval for ${call.tool}` },
      el("h2", {}, icon("shield"), this.#title),
      call.may_have_happened && notice("warn", IN_DOUBT),
      argumentList(call),
      !this.needsAdmin && this.#controls,
      trouble,
    );
  }

  /**
   * The card keeps its size, so that nothing moves under the pointer.
   * @param {string} decision
   */
  showDecision(decision) {
    if (this.isDecided) return;
    this.isDecided = true;
    this.element.style.minHeight = `${this.element.getBoundingClientRect().height}px`;
    this.element.className = "decision";
    this.element.ariaLabel = `Decision on ${this.#tool}`;
    fill(this.#title, `${decision}: `, el("code", {}, this.#tool));
    this.#controls.remove();
  }
}
