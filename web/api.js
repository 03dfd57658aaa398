// Calls to the service. Every URL is relative, so that the console works under a path prefix.

import { askForKey, key } from "./key.js";

/** @import { Agent, Conversation, Memory, Message, Page, Provider, Run, SearchResult, StartRequest } from "./types.js" */

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no reply
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @param {unknown} error
 * @param {number[]} statuses
 */
export const hasStatus = (error, ...statuses) => error instanceof ApiError && statuses.includes(error.status);

/** The service is only out of reach, as it is during a deploy. */
const OUTAGE = [0, 502, 503, 504];

/** @param {number} failures how many there have been in a row */
export const backOff = (failures) => new Promise((wake) => setTimeout(wake, Math.min(250 * 2 ** failures, 4000)));

/** @typedef {{method?: string, body?: object, headers?: Record<string, string>}} Options */

/**
 * @param {string} path
 * @param {Options} options
 */
async function send(path, { method, body, headers } = {}) {
  const response = await fetch(`api/${path}`, {
    method,
    body: JSON.stringify(body),
    cache: "no-store",
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(key && { Authorization: `Bearer ${key}` }),
      ...headers,
    },
  }).catch(() => {
    throw new ApiError(0, "The service cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) askForKey();
  // A proxy's error page is not JSON.
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.detail ?? `The service is not available (${response.status}).`);
}

/** @type {(path: string, options?: Options) => Promise<any>} */
const json = async (path, options) => (await send(path, options)).json();

/** @param {string} id */
const conversation = (id) => `conversations/${encodeURIComponent(id)}`;

/** @type {() => Promise<Page<Agent>>} */
export const listAgents = () => json("agents?limit=500");

/** @type {() => Promise<Page<Provider>>} */
export const listProviders = () => json("providers");

/** @type {(cursor: string) => Promise<Page<Conversation>>} */
export const listConversations = (cursor) => json(`conversations?${new URLSearchParams({ cursor })}`);

/** @type {(id: string) => Promise<Conversation>} */
export const readConversation = (id) => json(conversation(id));

/** @type {(id: string) => Promise<unknown>} */
export const eraseConversation = (id) => send(conversation(id), { method: "DELETE" });

/** @type {(id: string, from: number, to: number) => Promise<Page<Message>>} */
export async function listMessages(id, from, to) {
  /** @type {Page<Message>} */
  const page = await json(`${conversation(id)}/messages?cursor=${from}&limit=${to - from}`);
  // A page of long messages ends early.
  const next = from + page.items.length;
  if (page.next_cursor === null || next >= to) return page;
  const rest = await listMessages(id, next, to);
  return { ...rest, items: [...page.items, ...rest.items] };
}

/** @type {(id: string) => Promise<Memory>} */
export const readMemory = (id) => json(`${conversation(id)}/memory`);

/** @type {(id: string, q: string) => Promise<Page<SearchResult>>} */
export const searchMessages = (id, q) => json(`${conversation(id)}/search?${new URLSearchParams({ q, limit: "12" })}`);

/** @type {(conversationId: string, limit: number) => Promise<Page<Run>>} newest first */
export const listRuns = (conversation_id, limit) =>
  json(`runs?${new URLSearchParams({ conversation_id, limit: String(limit) })}`);

/** @type {(id: string) => Promise<Run>} */
export const readRun = (id) => json(`runs/${id}`);

/** @type {(id: string) => Promise<Run>} */
export const cancelRun = (id) => json(`runs/${id}/cancel`, { method: "POST" });

/** @type {(runId: string, callId: string, decision: {approve: boolean, reason?: string}) => Promise<Run>} */
export const decide = (runId, callId, body) =>
  json(`runs/${runId}/approvals/${encodeURIComponent(callId)}`, { method: "POST", body });

/** @type {(runId: string, artifactId: string) => Promise<Blob>} */
export const readArtifact = async (runId, artifactId) => (await send(`runs/${runId}/artifacts/${artifactId}`)).blob();

/**
 * Tries again through a short outage; the key makes all the tries one run.
 * @param {StartRequest} body
 * @param {string} idempotencyKey
 * @returns {Promise<Run>}
 */
export async function startRun(body, idempotencyKey) {
  for (let failures = 0; ; failures++) {
    try {
      return await json("runs", { method: "POST", body, headers: { "Idempotency-Key": idempotencyKey } });
    } catch (error) {
      if (!hasStatus(error, ...OUTAGE) || failures === 4) throw error;
      await backOff(failures);
    }
  }
}
