// A tool call, a review, a request for approval and a plot, as elements.

import { decide, hasStatus, readArtifact } from "./api.js";
import { button, el, fill } from "./dom.js";
import { icon } from "./icons.js";
import { badge, explain, notice } from "./widgets.js";

/** @import { Review, ToolCall } from "./types.js" */

/** Characters that would hide or reorder part of what is being approved. Joiners belong to ordinary writing. */
const INVISIBLE = /(?![\u200c\u200d])\p{Cf}/gu;

/** @param {unknown} value */
function asText(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** @param {ToolCall} call */
function argumentList(call) {
  const row = (/** @type {[string, unknown]} */ [name, value]) =>
    el("div", {}, el("dt", {}, asText(name)), el("dd", {}, asText(value)));
  return el("dl", { class: "arguments" }, ...Object.entries(call.arguments).map(row));
}

export class CallView {
  #status = el("span");
  #output = el("pre", { class: "output" });

  /** @param {ToolCall} call */
  constructor(call) {
    const gist = el("span", { class: "gist" }, Object.values(call.arguments).map(asText).join(", ").slice(0, 200));
    const summary = el("summary", {}, icon("chevron"), el("code", {}, call.tool), gist, this.#status);
    this.element = el("details", { class: "call" }, summary, argumentList(call), this.#output);
  }

  /**
   * @param {string} status
   * @param {string | null} output
   */
  show(status, output = null) {
    fill(this.#status, badge(status));
    fill(this.#output, output);
  }
}

/** @param {Review} review */
export function reviewView({ status, score, summary, issues, corrections }) {
  const points = [
    ...issues.map(({ severity, description }) => `Issue (${severity}): ${description}`),
    ...corrections.map(({ action, description }) => `Correction (${action}): ${description}`),
  ];
  return el(
    "div",
    { class: "review" },
    el("p", {}, el("strong", {}, "Review"), badge(status), `${Math.round(score * 100)}%`, el("span", {}, summary)),
    points.length > 0 && el("ul", {}, ...points.map((point) => el("li", {}, point))),
  );
}

/**
 * @param {string} runId
 * @param {ToolCall} call
 * @param {() => void} onDecided
 */
export function approvalView(runId, call, onDecided) {
  const reason = el("input", { "aria-label": "Reason for denying", placeholder: "Reason, if you deny" });
  const trouble = el("div", { role: "alert" });
  const send = async (/** @type {boolean} */ approve) => {
    controls.disabled = true;
    try {
      await decide(runId, call.call_id, { approve, reason: (!approve && reason.value.trim()) || undefined });
      onDecided();
    } catch (error) {
      // Another tab was first.
      if (hasStatus(error, 409)) return onDecided();
      fill(trouble, notice("bad", explain(error)));
      controls.disabled = false;
    }
  };
  const controls = el(
    "fieldset",
    {},
    reason,
    button({}, () => send(false), "Deny"),
    button({ class: "primary" }, () => send(true), "Approve"),
  );
  const title = el("h2", {}, icon("shield"), el("span", {}, "Run ", el("code", {}, call.tool), "?"));
  return el(
    "section",
    { class: "approval", "aria-label": `Approval for ${call.tool}` },
    title,
    argumentList(call),
    controls,
    trouble,
  );
}

/**
 * An `img` cannot send the key, so the picture is fetched. As a `data:` URL it has no origin to script, even in a tab of its own.
 * @param {string} runId
 * @param {string} artifactId
 * @param {string} tool
 */
export function plotView(runId, artifactId, tool) {
  const figure = el("figure", { class: "plot" });
  const reader = new FileReader();
  reader.onload = () => fill(figure, el("img", { src: String(reader.result), alt: `A picture made by ${tool}` }));
  readArtifact(runId, artifactId).then(
    (picture) => reader.readAsDataURL(picture),
    (error) => fill(figure, notice("bad", `A picture could not be loaded. ${explain(error)}`)),
  );
  return figure;
}
