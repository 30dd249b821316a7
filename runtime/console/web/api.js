// Calls the daemon. Paths are relative, so that a proxy may serve it under a prefix.

/** @typedef {Record<string, string | undefined>} Query Empty values are left out. */

export class ApiError extends Error {
  /** @param {{error: string, code: string}} failure */
  constructor(failure) {
    super(failure.error);
    this.code = failure.code;
  }
}

const tokenKey = "flowd-token";

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

/** @param {string} token It is kept until the tab closes; an empty one is forgotten. */
export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
}

/** @param {Query} query */
export function queryString(query) {
  const text = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []))).toString();
  return text && `?${text}`;
}

/** @param {string} ref As "queue.orders". */
export function pathOf(ref) {
  const [kind, ...name] = ref.split(".");
  return `${encodeURIComponent(kind)}s/${encodeURIComponent(name.join("."))}`;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof ApiError ? error.message : "flowd does not answer");

/**
 * @param {string} method
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} [signal]
 */
async function open(method, path, query, signal) {
  const token = sessionStorage.getItem(tokenKey);
  // A header holds bytes, a character for each.
  const headers = token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : undefined;
  const response = await fetch(`v1/${path}${queryString(query)}`, { method, headers, signal, cache: "no-store" });
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  throw new ApiError(failure?.code ? failure : { error: `the answer was ${response.status} ${response.statusText}`, code: "" });
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function call(method, path, query = {}, signal = undefined) {
  const response = await open(method, path, query, signal);
  return response.status === 204 ? undefined : response.json();
}

/**
 * Yields each line of an answer, with its length. Leaving the loop hangs up.
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<[any, number]>}
 */
export async function* lines(path, query, signal) {
  const { body } = await open("GET", path, query, signal);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    let rest = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const parts = chunk.value.split("\n");
      parts[0] = rest + parts[0];
      rest = parts.pop() ?? "";
      for (const line of parts) {
        const item = JSON.parse(line);
        if (line.startsWith('{"error":')) throw new ApiError(item);
        yield [item, line.length];
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
