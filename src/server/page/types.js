// The parts of the API's JSON that the page reads. /api/openapi.json has the rest.

/**
 * @typedef {{input: number, cached: number, output: number}} Usage
 * @typedef {{passed: number, failed: number, skipped: number}} Counts
 * @typedef {{path: string, added: number, removed: number}} DiffStat
 * @typedef {{patch: string, files: DiffStat[]}} Diff
 * @typedef {{id: string, name: string, arguments: string}} ToolCall
 * @typedef {{call: string, tool: string, arguments: string, rule: string, reason: string}} Request
 * @typedef {{verified: boolean, matches_verified_tree: boolean, committed: boolean,
 *   files: DiffStat[], left_uncommitted: string[]}} Applied
 */

/**
 * @typedef {object} Check
 * @property {string} name
 * @property {string} command
 * @property {"pass" | "fail" | "skipped" | "unavailable"} status
 * @property {Counts} [counts]
 * @property {string[]} [fixed]
 * @property {string[]} [newly_failing]
 * @property {string[]} [already_failing]
 * @property {string[]} [flaky]
 * @property {boolean} [no_worse]
 * @property {boolean} [advisory]
 * @property {boolean} [accepted]
 * @property {boolean} [added]
 * @property {string} [evidence]
 */

/**
 * @typedef {object} Run
 * @property {string} run_id
 * @property {string} status
 * @property {string | null} reason
 * @property {string | null} message
 * @property {string | null} answer
 * @property {string} task
 * @property {string} model
 * @property {string} kind
 * @property {string} dir
 * @property {string} workdir
 * @property {string | null} branch
 * @property {string | null} tree
 * @property {string[]} not_covered
 * @property {string} created_at
 * @property {string} updated_at
 * @property {string | null} resume_at
 * @property {number} steps
 * @property {number} tool_calls
 * @property {number} work_ms
 * @property {Usage} usage
 * @property {number | null} cost_usd
 * @property {Request | null} request
 * @property {Check[]} checks
 * @property {string[]} test_changes
 * @property {boolean | null} new_tests_fail_without_change
 * @property {DiffStat[]} diff
 * @property {string[]} not_on_branch
 * @property {{step: string, status: "todo" | "doing" | "done"}[]} plan
 * @property {string[]} notes
 * @property {"applied" | "discarded" | null} disposal
 * @property {{operation: string, command: string} | null} unfinished
 */

/**
 * An entry of a run's journal. There are more types, which the page passes over.
 * @typedef {{seq: number, at: number} & (
 *   | {type: "run_created", run: {task: string}}
 *   | {type: "forked", from: string, messages: unknown[]}
 *   | {type: "message_sent" | "noted", text: string}
 *   | {type: "model_replied", text?: string, calls?: ToolCall[], usage: Usage, cost_usd?: number}
 *   | {type: "model_failed", class: string, message: string}
 *   | {type: "model_switched", model: string}
 *   | {type: "compacted", tier: string, usage: Usage, cost_usd: number | null}
 *   | {type: "tool_rejected", call: string, error: string}
 *   | {type: "tool_decided", call: string, decision: string, rule: string, reason: string}
 *   | {type: "ask_answered", call: string, answer: string, note?: string | null}
 *   | {type: "tool_started", call: string, run?: string}
 *   | {type: "tool_finished", call: string, output: string, failed?: boolean}
 *   | {type: "hooks_finished", event: string, output: string | null}
 *   | {type: "check_started", command: string, trial: string}
 *   | {type: "check_finished", status: string, counts: Counts | null, duration_ms: number}
 *   | {type: "sent_back", reason: string}
 *   | {type: "detour_offered", call: string}
 *   | {type: "detour_dropped"}
 *   | {type: "ended", status: string, reason?: string, message?: string}
 *   | {type: "move_started", goal: string, step?: number}
 *   | {type: "checkpointed" | "started" | "test_changes_accepted" | "move_finished" | "discarded"}
 * )} Entry
 */

export {};
