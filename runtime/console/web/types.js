// The API's answers, as runtime/httpapi/openapi.yaml describes them.

/**
 * @typedef {object} Status
 * @property {string} started_at
 * @property {Record<string, DestinationStatus>} queues
 * @property {Record<string, DestinationStatus>} topics
 * @property {Record<string, OwnerStatus>} listeners
 * @property {Record<string, OwnerStatus>} sources
 * @property {Record<string, OwnerStatus>} triggers
 * @property {Record<string, PluginStatus>} plugins
 * @property {{name: string, messages: number}[] | null} orphans
 * @property {{at: string, error?: string}} [reload]
 * @property {{daemons: ClusterDaemon[], sync: string}} [cluster]
 */

/** @typedef {{name: string, keeper: boolean, self: boolean, silent?: boolean}} ClusterDaemon */

/**
 * @typedef {object} DestinationStatus
 * @property {number} depth
 * @property {number} bytes
 * @property {number} delayed
 * @property {number} sent
 * @property {number} dead_letters
 * @property {Record<string, {depth: number, durable: boolean, selector?: string, consumers: number}>} [subscriptions]
 */

/**
 * @typedef {object} OwnerStatus
 * @property {string} state
 * @property {number} workers
 * @property {number} in_flight
 * @property {number} processed
 * @property {number} failures
 * @property {number} retrying
 * @property {number} blocked
 * @property {number} aggregating
 * @property {number} armed
 * @property {number} dead_letters
 * @property {string} [last_error]
 * @property {string} [last_error_at]
 * @property {string} [suspect]
 * @property {string[]} [next_firings]
 * @property {string[]} [daemons]
 */

/** @typedef {{pids: number[] | null, restarts: number, calls: number, latency_ms: number, last_error?: string, last_error_at?: string}} PluginStatus */

/** @typedef {{destinations: Outline[], owners: Outline[], chains: Record<string, HandlerOutline[]>}} Flows */

/**
 * A destination's has only the first three.
 * @typedef {object} Outline
 * @property {string} ref
 * @property {string} position
 * @property {Record<string, string>} settings
 * @property {string} [from]
 * @property {string} [type]
 * @property {string[]} [targets]
 * @property {string} [dead_letter]
 * @property {HandlerOutline[]} [handlers]
 * @property {Record<string, HandlerOutline[]>} [events]
 */

/**
 * @typedef {object} HandlerOutline
 * @property {string} name
 * @property {string} type
 * @property {string} position
 * @property {boolean} [conditional]
 * @property {string[]} [targets]
 * @property {HandlerOutline[][]} [branches]
 * @property {string} [calls]
 */

/** @typedef {"count" | "failures" | "depth" | "dead_letters"} Measure */
/** @typedef {{now: string, times: string[], series: Record<string, Record<Measure, number[]>>}} History */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} [destination]
 * @property {string} [timestamp]
 * @property {number} priority
 * @property {string} [correlation_id]
 * @property {string} [reply_to]
 * @property {string} [expires_at]
 * @property {Record<string, string>} headers
 * @property {Record<string, string>} [headers_base64]
 * @property {string} [body]
 * @property {string} [body_base64]
 */

/** @typedef {Message & {state: string, subscription?: string, due?: string}} Stored */

/**
 * @typedef {Message & {
 *   owner: string, handler: string, position: string, cause: string, kind: string, attempts: number, failed_at?: string, file?: string, line?: number
 * }} DeadLetter
 */

/** @typedef {Message & {attempt?: number, status?: number, size: number, truncated?: boolean}} Excerpt */

/**
 * @typedef {object} TapEvent
 * @property {"started" | "message" | "missed"} event
 * @property {string} at
 * @property {number} [missed]
 * @property {Excerpt} [message]
 * @property {string} [chain]
 * @property {string} [outcome]
 * @property {string} [error]
 * @property {Step[]} [steps]
 * @property {number} [more_steps]
 */

/**
 * @typedef {object} Step
 * @property {string} handler
 * @property {string} position
 * @property {number} [depth]
 * @property {string} outcome
 * @property {string} [error]
 * @property {number} took_ms
 * @property {Excerpt} [before]
 * @property {Excerpt} [after]
 * @property {Excerpt} [result]
 * @property {string[]} [sends]
 * @property {number} [parts]
 */

export {};
