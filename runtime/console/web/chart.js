// Small charts of the last five minutes. Each starts at zero, and is scaled to its own peak.

import { h } from "./dom.js";
import { compact, rate } from "./format.js";
import { total, trend } from "./live.js";

/** @import { Block } from "./live.js" */
/** @import { Measure } from "./types.js" */

const span = 5 * 60 * 1000;
const figures = /** @type {const} */ ({ count: "rate", failures: "failureRate", depth: "depth", dead_letters: "dead" });

/** @param {Measure} measure */
const unitOf = (measure) => (measure === "count" || measure === "failures" ? rate : compact);

/** @param {[number, number][]} points */
const peakOf = (points) => Math.max(0, ...points.map(([, value]) => value));

/**
 * @param {Block[]} blocks
 * @param {Measure} measure
 * @param {[number, number][]} points
 */
export function sparkline(blocks, measure, points = trend(blocks, measure)) {
  const peak = peakOf(points);
  const end = points.at(-1)?.[0] ?? 0;
  const xs = points.map(([time]) => (100 - ((end - time) / span) * 100).toFixed(1));
  const line = points.map(([, value], i) => `${xs[i]},${(29 - (27 * value) / (peak || 1)).toFixed(1)}`).join(" ");
  const label = `Peak of the last five minutes: ${unitOf(measure)(peak)}`;
  return h(
    "svg.spark",
    { class: peak ? measure : "flat", viewBox: "0 0 100 30", preserveAspectRatio: "none", role: "img", "aria-label": label },
    h("title", null, label),
    h("path.axis", { d: "M0,29H100" }),
    peak > 0 && [h("polygon", { points: `${xs[0]},29 ${line} 100,29` }), h("polyline", { points: line })],
  );
}

/**
 * A figure as it is now, beside its chart.
 * @param {string} label
 * @param {Block[]} blocks
 * @param {Measure} measure
 */
export function gauge(label, blocks, measure) {
  const points = trend(blocks, measure);
  const unit = unitOf(measure);
  const current = total(blocks, figures[measure]);
  return h(
    "div.gauge",
    null,
    h("span.label", null, label),
    h("span.peak", null, `5 min peak ${unit(Math.max(peakOf(points), current))}`),
    h("strong", null, unit(current)),
    sparkline(blocks, measure, points),
  );
}
