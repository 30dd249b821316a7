// What the console knows of the daemon, which it asks every second.

import { ApiError, call, reason } from "./api.js";
import { redraw } from "./dom.js";
import { byName, parseSize, plural } from "./format.js";

/** @import { DestinationStatus, Flows, History, Measure, Outline, OwnerStatus, Status } from "./types.js" */

/** @typedef {"" | "idle" | "warn" | "bad"} Tone */

/**
 * A destination or an owner.
 * @typedef {object} Block
 * @property {string} ref
 * @property {string} kind
 * @property {string} name
 * @property {Outline} outline
 * @property {DestinationStatus} [destination]
 * @property {OwnerStatus} [owner]
 * @property {number} rate Messages sent to it, or processed by it, in a second.
 * @property {number} failureRate
 * @property {number} depth A destination's, or that of what a listener reads.
 * @property {number} dead
 * @property {Tone} tone
 * @property {string} trouble Why it has a tone, in a word or two.
 */

export const live = {
  /** @type {Status | undefined} */
  status: undefined,
  /** @type {Flows} It is replaced only when it differs. */
  flows: { destinations: [], owners: [], chains: {} },
  /** @type {Map<string, Block>} In the order of their names. */
  blocks: new Map(),
  /** Why the last poll failed, and when one last succeeded. */
  failure: "",
  heardAt: 0,
  needsToken: false,
  /** Whether it failed for its token. */
  refused: false,
};

/** @type {History["series"]} */
let series = {};
/** @type {number[]} */
let times = [];
/** @type {{at: number, status: Status}[]} The last few, to take rates from. */
let recent = [];
let skew = 0;
let slowAt = -Infinity;

/** The time by the daemon's clock. */
export const now = () => Date.now() + skew;

export const tones = ["", "idle", "warn", "bad"];

/**
 * @param {Status} status
 * @param {string} ref
 * @returns {{destination?: DestinationStatus, owner?: OwnerStatus}}
 */
function statusOf(status, ref) {
  const [kind] = ref.split(".", 1);
  const all = Reflect.get(status, `${kind}s`);
  const name = ref.slice(kind.length + 1);
  const found = Object.hasOwn(all, name) ? all[name] : undefined;
  return kind === "queue" || kind === "topic" ? { destination: found } : { owner: found };
}

/**
 * @param {Omit<Block, "tone" | "trouble">} block
 * @returns {[Tone, string]}
 */
function judge({ owner, destination, outline, failureRate, dead }) {
  const { max_messages, max_bytes = "" } = outline.settings;
  if (destination && (destination.depth >= Number(max_messages) || destination.bytes >= parseSize(max_bytes))) return ["bad", "full"];
  if (owner?.state === "backing_off") return ["bad", "backing off"];
  if (owner?.state === "stopped") return ["idle", "stopped"];
  if (failureRate > 0) return ["warn", "failing"];
  if (owner?.retrying) return ["warn", "retrying"];
  return dead > 0 ? ["warn", plural(dead, "dead letter")] : ["", ""];
}

/**
 * @param {Outline} outline
 * @param {Status} status
 * @returns {Block[]} None if a reload came between the two.
 */
function blockOf(outline, status) {
  const { ref, from, settings } = outline;
  const { destination, owner } = statusOf(status, ref);
  if (!destination && !owner) return [];
  const before = statusOf(recent[0].status, ref);
  const seconds = (recent[recent.length - 1].at - recent[0].at) / 1000;
  /** @type {(now?: number, then?: number) => number} */
  const rate = (now = 0, then = now) => (now > then ? (now - then) / seconds : 0);
  const read = from ? statusOf(status, from).destination : destination;
  const [kind] = ref.split(".", 1);
  const block = {
    ref,
    kind,
    name: ref.slice(kind.length + 1),
    outline,
    destination,
    owner,
    rate: rate(destination?.sent ?? owner?.processed, before.destination?.sent ?? before.owner?.processed),
    failureRate: rate(owner?.failures, before.owner?.failures),
    depth: (settings.subscription ? read?.subscriptions?.[settings.subscription] : read)?.depth ?? 0,
    dead: (destination ?? owner)?.dead_letters ?? 0,
  };
  const [tone, trouble] = judge(block);
  return [{ ...block, tone, trouble }];
}

/** @param {Status} status */
const shapeOf = (status) =>
  JSON.stringify([status.started_at, [status.queues, status.topics, status.listeners, status.sources, status.triggers].map(Object.keys)]);

async function poll() {
  const signal = AbortSignal.timeout(10000);
  /** @type {Status} */
  const status = await call("GET", "status", {}, signal);
  const at = performance.now();
  if (at - slowAt > 4500 || !live.status || shapeOf(status) !== shapeOf(live.status)) {
    /** @type {[Flows, History]} */
    const [flows, history] = await Promise.all([call("GET", "flows", {}, signal), call("GET", "history", {}, signal)]);
    if (JSON.stringify(flows) !== JSON.stringify(live.flows)) live.flows = flows;
    [series, times, skew, slowAt] = [history.series, history.times.map(Date.parse), Date.parse(history.now) - Date.now(), at];
  }
  recent = [...recent.filter((old) => old.status.started_at === status.started_at).slice(-5), { at, status }];
  const blocks = [...live.flows.destinations, ...live.flows.owners].flatMap((outline) => blockOf(outline, status));
  live.blocks = new Map(blocks.sort((a, b) => byName(a.ref, b.ref)).map((block) => [block.ref, block]));
  Object.assign(live, { status, failure: "", heardAt: Date.now(), needsToken: false });
}

let polling = Promise.resolve();

/** Asks the daemon now, once any poll under way has ended. */
export function refresh() {
  polling = polling
    .then(poll)
    .catch((error) => {
      live.refused = error instanceof ApiError && error.code === "unauthorized";
      live.needsToken = error instanceof ApiError ? live.refused : live.needsToken;
      live.failure = reason(error);
    })
    .then(redraw);
  return polling;
}

/** Keeps asking, while the page can be seen. */
export async function watch() {
  if (!document.hidden && !live.needsToken) await refresh();
  else recent = [];
  setTimeout(watch, 1000);
}

/**
 * @param {Iterable<Block>} blocks
 * @param {"rate" | "failureRate" | "depth" | "dead"} figure
 */
export const total = (blocks, figure) => [...blocks].reduce((sum, block) => sum + block[figure], 0);

/** @param {...string} kinds */
export const blocksOf = (...kinds) => [...live.blocks.values()].filter((block) => kinds.includes(block.kind));
export const destinations = () => blocksOf("queue", "topic");
export const owners = () => blocksOf("listener", "source", "trigger");

/**
 * Whether a block's name, type or trouble has each of the words.
 * @param {Block} block
 * @param {string} words
 */
export function matches(block, words) {
  const text = `${block.ref} ${block.outline.type ?? ""} ${block.trouble}`.toLowerCase();
  return words
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/**
 * The sum over blocks at each time of the last minutes; of a counter, its rise in a second.
 * @param {Block[]} blocks
 * @param {Measure} measure
 * @returns {[number, number][]}
 */
export function trend(blocks, measure) {
  const counter = measure === "count" || measure === "failures";
  const sums = times.map(() => 0);
  for (const { ref } of blocks) {
    const values = series[ref]?.[measure] ?? [];
    values.forEach((value, i) => {
      const at = times.length - values.length + i;
      if (!counter) sums[at] += value;
      else if (i > 0) sums[at] += (Math.max(0, value - values[i - 1]) * 1000) / (times[at] - times[at - 1]);
    });
  }
  return times.map((time, i) => /** @type {[number, number]} */ ([time, sums[i]])).slice(counter ? 1 : 0);
}
