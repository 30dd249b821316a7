// A tapped message's way through a chain: what each handler got, and what it left.

import { h } from "../dom.js";
import { bytes, clock, plural } from "../format.js";
import { changedLines, headersOf, layOut } from "../payload.js";
import { badge, blockLink, failure } from "../widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Excerpt, Step, TapEvent } from "../types.js" */

/** @param {Excerpt} message */
const headerLines = (message) => headersOf(message).map(([name, value]) => `${name}: ${value}`);

/**
 * @param {string} label
 * @param {Excerpt} message
 * @param {{tag: string, headers: boolean[], body: boolean[]}} [changes] The lines to mark, and with what.
 */
function sheet(label, message, changes) {
  const { form, lines, cut } = layOut(message);
  /** @type {(lines: string[], changed?: boolean[]) => Child} */
  const marked = (lines, changed) => (changes ? lines.map((line, i) => h(changed?.[i] ? changes.tag : "span", null, line || " ")) : lines.join("\n"));
  const headers = headerLines(message);
  const about = [message.status && `status ${message.status}`, bytes(message.size), (message.truncated || cut) && "only the start is shown"];
  return h(
    "figure.sheet",
    null,
    h("figcaption", null, label, h("span.tally", null, about.filter(Boolean).join(", "))),
    headers.length > 0 && h("pre.headers", null, marked(headers, changes?.headers)),
    h("pre.payload", { class: form }, marked(lines, changes?.body)),
  );
}

/**
 * @param {Excerpt} before
 * @param {Excerpt} after
 */
function comparison(before, after) {
  const headers = changedLines(headerLines(before), headerLines(after));
  const body = changedLines(layOut(before).lines, layOut(after).lines);
  return h(
    "div.comparison",
    null,
    sheet("Before", before, { tag: "del", headers: headers[0], body: body[0] }),
    sheet("After", after, { tag: "ins", headers: headers[1], body: body[1] }),
  );
}

/**
 * @param {Step} step
 * @param {Excerpt} before
 */
function stepItem(step, before) {
  const { after, result, sends = [], parts, took_ms: took } = step;
  const head = [
    h("code", null, step.handler),
    badge(step.outcome),
    sends.map((to) => h("span", null, "→ ", blockLink(to))),
    parts && h("span", null, plural(parts, "part")),
    h("span.muted.grow", null, !after && step.outcome === "ok" && "message unchanged"),
    h("span.muted", null, took >= 0.1 && `${took.toFixed(1)} ms · `, step.position),
  ];
  return h(
    "li",
    { style: { marginLeft: `${Math.min(step.depth ?? 0, 8) * 18}px` } },
    h(
      "details",
      { open: Boolean(after || result || step.error) },
      h("summary", null, head),
      failure(step.error),
      after ? comparison(before, after) : sheet(step.error ? "Before" : "Before and after", before),
      result && sheet("Result", result),
    ),
  );
}

/** @param {TapEvent & {message: Excerpt}} event */
export function trace({ at, message, chain, outcome, error, steps = [], more_steps }) {
  let current = message;
  const items = steps.map((step) => {
    const before = step.before ?? current;
    current = step.after ?? before;
    return stepItem(step, before);
  });
  const about = [
    clock(at),
    chain,
    (message.attempt ?? 0) > 1 && `attempt ${message.attempt}`,
    message.correlation_id && `correlation id ${message.correlation_id}`,
  ];
  return [
    h("div.title", null, h("h2.mono", null, message.id), h("span.muted.grow", null, about.filter(Boolean).join(" · ")), badge(outcome)),
    !steps.some((step) => step.error === error) && failure(error),
    steps.length > 0 ? h("ol.steps", null, items) : sheet("Message", message),
    more_steps && h("p.footnote", null, `${plural(more_steps, "more step")} did not fit.`),
  ];
}
