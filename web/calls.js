// A tool call, a review and an artifact, as elements.

import { readArtifact } from "./api.js";
import { el, fill } from "./dom.js";
import { icon } from "./icons.js";
import { badge, explain, notice } from "./widgets.js";

/** @import { Artifact, Review, ToolCall } from "./types.js" */

/** Characters that would hide or reorder part of what is being approved. Joiners belong to ordinary writing. */
const INVISIBLE = /(?![\u200c\u200d])\p{Cf}/gu;

const GIST_LENGTH = 200;

/** @param {unknown} value */
function asText(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** @param {ToolCall} call */
export function argumentList(call) {
  const row = (/** @type {[string, unknown]} */ [name, value]) =>
    el("div", {}, el("dt", {}, asText(name)), el("dd", {}, asText(value)));
  return el("dl", { class: "arguments" }, ...Object.entries(call.arguments).map(row));
}

export class CallView {
  #status = el("span");
  #output = el("pre", { class: "output" });

  /** @param {ToolCall} call */
  constructor(call) {
    const values = Object.values(call.arguments).map(asText).join(", ");
    const gist = el(
      "span",
      { class: "gist" },
      values.length > GIST_LENGTH ? `${values.slice(0, GIST_LENGTH)}…` : values,
    );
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
 * A picture is shown, and any other file is a link that downloads it.
 * @param {string} runId
 * @param {Artifact} artifact
 * @param {string} tool
 */
export function artifactView(runId, { artifact_id, name, media_type, url }, tool) {
  if (/^image\/(png|jpeg|gif|webp)$/.test(media_type)) return plotView(runId, artifact_id, tool);
  // Relative, like every address here, since a proxy may serve the console under a prefix of its own.
  return el("p", {}, el("a", { href: url.slice(url.lastIndexOf("files/")), download: name }, name));
}

/**
 * An `img` cannot send the key, so the picture is fetched. As a `data:` URL it has no origin to script, even in a tab of its own.
 * @param {string} runId
 * @param {string} artifactId
 * @param {string} tool
 */
function plotView(runId, artifactId, tool) {
  const figure = el("figure", { class: "plot" });
  const reader = new FileReader();
  reader.onload = () => fill(figure, el("img", { src: String(reader.result), alt: `A picture made by ${tool}` }));
  readArtifact(runId, artifactId).then(
    (picture) => reader.readAsDataURL(picture),
    (error) => fill(figure, notice("bad", `A picture could not be loaded. ${explain(error)}`)),
  );
  return figure;
}
