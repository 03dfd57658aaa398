// The parts of the API's replies that the console reads. Only the type checker loads this file.

/**
 * @typedef {object} Run
 * @property {string} run_id
 * @property {string} conversation_id
 * @property {string} agent
 * @property {string} user_input
 * @property {"queued" | "running" | "awaiting_approval" | "completed" | "failed" | "cancelled"} status
 * @property {string | null} stop_reason
 * @property {string | null} answer
 * @property {string | null} provider
 * @property {string | null} model
 * @property {Plan[]} plans
 * @property {ToolCall[]} tool_calls
 * @property {{model_calls: number, input_tokens: number, output_tokens: number, cost_usd: number | null}} usage
 * @property {{detail: string} | null} error
 * @property {number} elapsed_ms
 * @property {string} events_url
 */

/** @typedef {{user_input: string, conversation_id?: string, agent?: string, timezone?: string}} StartRequest */

/** @typedef {{goal: string, summary: string, steps: Step[]}} Plan */

/**
 * @typedef {object} Step
 * @property {number} id
 * @property {string} description
 * @property {string} expected_output
 * @property {number[]} depends_on
 * @property {string | null} tool
 */

/**
 * @typedef {object} Review
 * @property {string} status
 * @property {number} score
 * @property {string} summary
 * @property {{description: string, severity: string}[]} issues
 * @property {{action: string, description: string}[]} corrections
 */

/**
 * @typedef {object} ToolCall
 * @property {string} call_id
 * @property {number | null} step_id
 * @property {string} tool
 * @property {Record<string, unknown>} arguments its numbers are `JSON.rawJSON` values
 * @property {string} status
 * @property {string | null} output
 * @property {Artifact[]} artifacts
 * @property {boolean} may_have_happened an earlier call like it has an unknown outcome
 * @property {"owner" | "admin"} [approver] who has to decide it
 */

/** @typedef {{artifact_id: string, name: string, media_type: string, url: string}} Artifact */

/**
 * @typedef {{type: "thought", text: string}
 *   | {type: "token", text: string}
 *   | {type: "answer_reset"}
 *   | {type: "plan"} & Plan
 *   | {type: "step_started", step_id: number, attempt: number}
 *   | {type: "reflection", step_id: number | null} & Review
 *   | {type: "step_finished", step_id: number, status: string, result: string | null}
 *   | {type: "tool_call" | "approval_required" | "tool_result"} & ToolCall
 *   | {type: "approval_decided", call_id: string, approve: boolean}
 *   | {type: "provider_failed", provider: string, kind: string}
 *   | {type: "run_finished", run: Run}} Update
 */

/**
 * @typedef {object} Conversation
 * @property {string} conversation_id
 * @property {string} title
 * @property {number} message_count
 * @property {string | null} active_run_id
 * @property {string} updated_at
 */

/** @typedef {{index: number, role: "user" | "assistant", content: string, run_id: string | null}} Message */
/** @typedef {Message & {tool_results: {call: string, text: string}[]}} SearchResult */
/** @typedef {{summary: string | null, facts: string[], open_tasks: string[]}} Memory */
/** @typedef {{name: string, model: string, status: string, detail: string | null, retry_in_secs: number | null}} Provider */
/** @typedef {{name: string, description: string, tools: string[]}} Agent */

/**
 * @template T
 * @typedef {{items: T[], next_cursor: string | null}} Page
 */

export {};
