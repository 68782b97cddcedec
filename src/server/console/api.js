// The broker's API, and the login. Paths are relative, so that a proxy may serve the console under a prefix.

/**
 * @typedef {Record<string, string | number | boolean | number[] | null>} Arguments
 *
 * @typedef {object} Info
 * @property {string} name
 * @property {string} version
 * @property {number} now_ms
 * @property {string | null} user
 * @property {boolean} security
 *
 * @typedef {object} Queue
 * @property {string} name
 * @property {string} address
 * @property {string} routing
 * @property {boolean} durable
 * @property {boolean} paused
 * @property {boolean} breaker_open
 * @property {string | null} damage
 * @property {number} messages
 * @property {number} bytes
 * @property {number} retrying
 * @property {number} scheduled
 * @property {number} delivering
 * @property {number} consumers
 * @property {number | null} oldest_ms
 * @property {number} added
 * @property {number} acknowledged
 * @property {number} failed
 * @property {number} dead_lettered
 * @property {number} dead_letters
 *
 * @typedef {{value: unknown, source: string, match?: string | null, file?: string, line?: number}} Setting
 * @typedef {Queue & {policy: Record<string, Setting>, max_attempts: number, schedule_ms: number[]}} QueueDetails
 *
 * @typedef {object} Group
 * @property {string} queue
 * @property {string} origin
 * @property {string} cause
 * @property {string} reason
 * @property {number} count
 * @property {number | null} first_ms
 * @property {number | null} last_ms
 *
 * @typedef {object} Message
 * @property {number} id
 * @property {number} size
 * @property {number} failures
 * @property {number | null} arrived_ms
 * @property {number | null} due_ms
 * @property {string | null} origin
 * @property {string | null} reason
 * @property {string | null} preview
 * @property {string} body_kind
 *
 * @typedef {Record<"time" | "outcome" | "protocol" | "consumer" | "reason", string | null>} Attempt
 *
 * @typedef {object} Content
 * @property {Attempt[]} history
 * @property {Record<string, unknown>} properties
 * @property {unknown} message_id
 * @property {unknown} correlation_id
 * @property {string} body
 * @property {string} body_encoding
 * @property {number} body_size
 * @property {boolean} body_truncated
 *
 * @typedef {object} Change
 * @property {number} matched
 * @property {number} changed
 * @property {number} skipped
 * @property {number} [dead_again]
 * @property {string | null} [problem]
 * @property {string | null} [stopped]
 * @property {{queue: string, count: number, existed: boolean}[]} [origins]
 */

const TOKEN = "reprise-token";

/** An answer with an error, as opposed to no answer. */
export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * @param {string} operation
 * @param {Arguments} args
 * @param {AbortSignal} [signal]
 * @param {Record<string, string>} [headers]
 */
async function post(operation, args, signal, headers) {
  const response = await fetch(`api/${operation}`, {
    method: "POST",
    body: JSON.stringify(args),
    signal,
    headers: {
      "Content-Type": "application/json",
      "X-Requested-With": "console",
      ...(hasToken() && { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` }),
      ...headers,
    },
  });
  if (response.ok) return response;
  const other = { error: { code: "http", message: `the answer was HTTP ${response.status}` } };
  throw new Refusal((await response.json().catch(() => other)).error);
}

/**
 * @param {string} operation
 * @param {Arguments} args
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function call(operation, args, signal) {
  return (await post(operation, args, signal)).json();
}

/**
 * Each page of a list in turn.
 * @param {string} operation
 * @param {Arguments} args
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any[]>}
 */
export async function* pages(operation, args, signal) {
  let after = null;
  do {
    /** @type {{items: any[], next: number | null}} */
    const page = await call(operation, { ...args, after }, signal);
    yield page.items;
    after = page.next;
  } while (after !== null);
}

/**
 * Runs an operation on messages. The signal cancels it in the broker too.
 * @param {string} operation
 * @param {Arguments} args
 * @param {AbortSignal} signal
 * @param {(progress: Change) => void} onProgress
 * @returns {Promise<Change>}
 */
export async function change(operation, args, signal, onProgress) {
  const response = await post(operation, args, signal, { Accept: "application/x-ndjson" });
  const reader = /** @type {ReadableStream} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const { progress, result, error } of lines.map((line) => JSON.parse(line))) {
      if (error) throw new Refusal(error);
      if (result) return result;
      onProgress(progress);
    }
  }
  throw new Error("the connection ended before the result");
}

/**
 * @param {string} user
 * @param {string} password
 */
export async function logIn(user, password) {
  const credentials = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  const response = await post("login", {}, undefined, { Authorization: `Basic ${credentials}` });
  sessionStorage.setItem(TOKEN, (await response.json()).token);
}

export async function logOut() {
  const ending = post("logout", {});
  sessionStorage.removeItem(TOKEN);
  await ending;
}
