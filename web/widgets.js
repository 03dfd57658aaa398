// Small pieces that several views share.

import { button, el, fill } from "./dom.js";
import { icon } from "./icons.js";

/**
 * The tone and icon for each status of a step, call, review or provider. Any other is a fault.
 * @type {Record<string, [tone: string, icon: string, label?: string]>}
 */
const LOOKS = {
  pending: ["idle", "ring"],
  untried: ["idle", "ring"],
  skipped: ["idle", "skip"],
  stopped: ["idle", "skip"],
  not_run: ["idle", "skip"],
  denied: ["idle", "skip"],
  running: ["busy", "spinner"],
  awaiting_approval: ["warn", "shield"],
  revise: ["warn", "alert"],
  failing: ["warn", "alert"],
  interrupted: ["warn", "alert", "may have happened"],
  completed: ["good", "done"],
  ok: ["good", "done"],
  pass: ["good", "done"],
  healthy: ["good", "done"],
};

/** @param {string} name such as `rate_limit` */
export const inWords = (name) => name.replaceAll("_", " ");

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} status */
export function badge(status) {
  const [tone, picture, label = inWords(status)] = LOOKS[status] ?? ["bad", "alert"];
  return el("span", { class: "badge", "data-tone": tone }, icon(picture), label);
}

/**
 * @param {"idle" | "warn" | "bad"} tone
 * @param {import("./dom.js").Child[]} children
 */
export function notice(tone, ...children) {
  return el("p", { class: "notice", "data-tone": tone }, ...children);
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failure(error, retry) {
  return notice("bad", explain(error), button({}, retry, "Try again"));
}

/**
 * Nothing where the browser withholds the clipboard, as it does on plain HTTP beyond localhost.
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text());
    fill(control, icon("check"));
    setTimeout(() => fill(control, icon("copy")), 1500);
  };
  const control = button({ class: "quiet copy", "aria-label": label, title: label }, copy, icon("copy"));
  return isSecureContext && control;
}
