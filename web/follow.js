// Following a run's events to its end, across lost connections and deploys.

import { backOff, hasStatus, readRun } from "./api.js";

/** @import { Run, Update } from "./types.js" */

/** @type {Update["type"][]} */
const EVENTS = [
  "thought",
  "plan",
  "step_started",
  "reflection",
  "step_finished",
  "tool_call",
  "approval_required",
  "approval_decided",
  "tool_result",
  "provider_failed",
  "token",
  "answer_reset",
  "run_finished",
];

/**
 * A JavaScript number holds only about 16 digits, so the numbers in a call's arguments are kept as they were written.
 * @param {string} data
 * @returns {Update}
 */
function parseUpdate(data) {
  /** @type {(name: string, value: unknown, context?: any) => unknown} */
  const asWritten = (_, value, context) =>
    typeof value === "number" ? /** @type {any} */ (JSON).rawJSON(context.source) : value;
  const update = JSON.parse(data);
  if (update.arguments) update.arguments = JSON.parse(data, asWritten).arguments;
  return update;
}

/**
 * `EventSource` gives up for good on a proxy's 502 or an expired token, so reconnecting is done here.
 * @param {Run} run
 * @param {AbortSignal} signal
 * @param {{onUpdate: (update: Update) => void, onConnection: (connected: boolean) => void}} listener
 */
export async function follow(run, signal, { onUpdate, onConnection }) {
  let [after, failures, finished] = ["", 0, false];

  const readUntilClosed = () => {
    const query = new URL(run.events_url, location.href).searchParams;
    if (after) query.set("after", after);
    const source = new EventSource(`api/runs/${run.run_id}/events?${query}`);
    return new Promise((resolve) => {
      const close = () => {
        source.close();
        signal.removeEventListener("abort", close);
        document.removeEventListener("visibilitychange", close);
        resolve(undefined);
      };
      signal.addEventListener("abort", close);
      // A browser allows a host six connections, which tabs that wait for an approval would use up.
      document.addEventListener("visibilitychange", close);
      source.onerror = close;
      source.onopen = () => onConnection(true);
      for (const name of EVENTS) {
        source.addEventListener(name, (event) => {
          [after, failures, finished] = [event.lastEventId, 0, name === "run_finished"];
          if (finished) close();
          onUpdate(parseUpdate(event.data));
        });
      }
    });
  };

  while (!signal.aborted) {
    if (!document.hidden) await readUntilClosed();
    if (finished || signal.aborted) return;
    if (document.hidden) {
      await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    } else {
      onConnection(false);
      await backOff(failures++);
    }
    try {
      run = await readRun(run.run_id);
    } catch (error) {
      if (hasStatus(error, 401, 403, 404)) throw error;
    }
  }
}
