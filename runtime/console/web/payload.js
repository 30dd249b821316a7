// A payload as lines to read, and which lines differ between two.

/** @import { Message } from "./types.js" */

/** How much of a payload is laid out: characters of text, or bytes of anything else. */
const shownText = 64 * 1024;
const shownBytes = 4 * 1024;

/** @param {Message} message */
export function bytesOf({ body, body_base64 = "" }) {
  return body === undefined ? Uint8Array.from(atob(body_base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(body);
}

/** @param {Message} message */
export const preview = ({ body }) => (body === undefined ? "(binary)" : body.slice(0, 200).replace(/\s+/g, " ") || "(empty)");

/**
 * Indents JSON token by token, since parsing it would round long numbers and drop repeated keys.
 * @param {string} json
 */
function indent(json) {
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, 32))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === ",") return `,${newline()}`;
    if (token === ":") return ": ";
    if (token === "{" || token === "[") {
      depth++;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth--;
      return newline() + token;
    }
    return token[0] === '"' ? token : token.replace(/\s/g, "");
  });
}

/** @param {string} text */
function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const text = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex.padEnd(47)}  ${text}`);
  }
  return lines;
}

/** @typedef {{form: "JSON" | "text" | "binary", lines: string[], size: number, cut: boolean}} Layout */

/** @type {WeakMap<Message, Layout>} */
const layouts = new WeakMap();

/** @param {Message} message */
export function layOut(message) {
  let layout = layouts.get(message);
  if (layout) return layout;
  const { body } = message;
  const bytes = bytesOf(message);
  const size = bytes.length;
  if (body === undefined) layout = { form: "binary", lines: hexDump(bytes.subarray(0, shownBytes)), size, cut: size > shownBytes };
  else if (body.length <= shownText && isJSON(body)) layout = { form: "JSON", lines: indent(body).split("\n"), size, cut: false };
  else layout = { form: "text", lines: body.slice(0, shownText).split("\n"), size, cut: body.length > shownText };
  layouts.set(message, layout);
  return layout;
}

/**
 * @param {Message} message
 * @returns {[string, string][]}
 */
export const headersOf = ({ headers, headers_base64 = {} }) => [
  ...Object.entries(headers),
  ...Object.entries(headers_base64).map(([name, value]) => /** @type {[string, string]} */ ([name, `${value} (base64)`])),
];

/**
 * Says of each line on either side whether it is outside their longest common subsequence.
 * @param {string[]} before
 * @param {string[]} after
 */
export function changedLines(before, after) {
  // A JSON line that only gains or loses its comma has not changed.
  const [a, b] = [before, after].map((lines) => lines.map((line) => line.replace(/^( .*),$/, "$1")));
  const changed = [a.map(() => true), b.map(() => true)];
  /** @type {(i: number, j: number) => void} */
  const keep = (i, j) => {
    changed[0][i] = changed[1][j] = false;
  };
  let [start, n, m] = [0, a.length, b.length];
  for (; start < n && start < m && a[start] === b[start]; start++) keep(start, start);
  while (start < n && start < m && a[n - 1] === b[m - 1]) keep(--n, --m);
  if ((n - start) * (m - start) > 1e6) return changed;

  const common = Array.from({ length: n - start + 1 }, () => new Uint16Array(m - start + 1));
  for (let i = n - start - 1; i >= 0; i--) {
    for (let j = m - start - 1; j >= 0; j--) {
      common[i][j] = a[start + i] === b[start + j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; start + i < n && start + j < m; ) {
    if (a[start + i] === b[start + j]) keep(start + i++, start + j++);
    else if (common[i + 1][j] >= common[i][j + 1]) i++;
    else j++;
  }
  return changed;
}
