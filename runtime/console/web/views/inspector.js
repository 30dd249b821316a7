// The panel beside the graph: all about the selected node or, with none, what needs attention.

import { fireNow, startOrStop } from "../actions.js";
import { gauge } from "../chart.js";
import { h } from "../dom.js";
import { bytes, count, dateTime, moment, plural, rate, words } from "../format.js";
import { blocksOf, live, owners } from "../live.js";
import { href } from "../route.js";
import { badge, blockLink, countdown, deadLink, facts, failure } from "../widgets.js";
import { worstFirst } from "./graph.js";

/** @import { Child } from "../dom.js" */
/** @import { Block } from "../live.js" */
/** @import { HandlerOutline } from "../types.js" */

/**
 * @param {string} title
 * @param {Child[]} items
 */
const listing = (title, items) => items.length > 0 && [h("h3", null, title), h("ul.rows", null, items)];

/**
 * @param {string} ref
 * @param {Child} aside
 * @param {string} [note]
 */
const row = (ref, aside, note) => h("li", { key: ref }, h("span", null, blockLink(ref)), aside, note && h("small", { title: note }, note));

/** @param {Block} block */
function blockRow({ ref, tone, trouble, owner, rate: perSecond }) {
  const aside = tone ? h("span.badge", { class: tone }, trouble) : h("span.muted", null, rate(perSecond));
  return row(ref, aside, tone && tone !== "idle" ? owner?.last_error : "");
}

export function overview() {
  const troubles = [
    ...Object.entries(live.status?.plugins ?? {}).flatMap(([name, { pids, last_error }]) =>
      pids?.length ? [] : [row(`plugin.${name}`, badge("down"), last_error)],
    ),
    ...worstFirst([...live.blocks.values()].filter(({ tone }) => tone)).map(blockRow),
    ...(live.status?.orphans ?? []).map(({ name, messages }) =>
      row(name, badge("orphan"), `No longer configured; holds ${plural(messages, "message")}.`),
    ),
  ];
  const firings = blocksOf("trigger")
    .flatMap(({ ref, owner }) => (owner?.next_firings ?? []).slice(0, 1).map((at) => ({ ref, at })))
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return [
    h("h2", null, "Needs attention", troubles.length > 0 && h("span.tally", null, troubles.length)),
    troubles.length > 0 ? h("ul.rows", null, troubles) : h("p.calm", null, h("i.dot"), "Nothing is failing, stopped or full."),
    listing(
      "Next firings",
      firings.slice(0, 6).map(({ ref, at }) => row(ref, h("span.muted", { title: dateTime(at) }, countdown(at)))),
    ),
  ];
}

/** @param {Block[]} blocks Of one kind. */
const gauges = (blocks) =>
  h(
    "div.gauges",
    null,
    blocks[0].destination
      ? [gauge("Sent", blocks, "count"), gauge("Waiting", blocks, "depth")]
      : [gauge("Processed", blocks, "count"), gauge("Failures", blocks, "failures")],
  );

/**
 * @param {HandlerOutline[]} handlers
 * @param {Set<string>} spelled The chain blocks that are already shown, which are only named again.
 * @returns {Child}
 */
function chain(handlers, spelled) {
  const items = handlers.map(({ name, type, position, conditional, targets = [], branches = [], calls }) => {
    const called = calls && !spelled.has(calls) && spelled.add(calls) && chain(live.flows.chains[calls], spelled);
    return h(
      "li",
      { title: position },
      h("code", null, name),
      h("span.muted", null, name !== type && ` ${type}`, calls && ` chain.${calls}`, conditional && " (conditional)"),
      targets.map((to) => [" → ", blockLink(to)]),
      branches.map((branch, i) => [h("div.muted", null, `branch ${i + 1}`), chain(branch, spelled)]),
      called,
    );
  });
  return h("ol.chain", null, items);
}

/**
 * @param {Block} block
 * @returns {[string, Child][]}
 */
function figuresOf({ owner, destination, outline, depth }) {
  /** @param {number} n */
  const some = (n) => n > 0 && count(n);
  if (destination) {
    return [
      ["Waiting", `${count(depth)} (${bytes(destination.bytes)})`],
      ["Delayed", some(destination.delayed)],
      ["Sent", count(destination.sent)],
    ];
  }
  if (!owner) return [];
  return [
    ["From", outline.from && [blockLink(outline.from), h("span.muted", null, ` ${count(depth)} waiting`)]],
    ["Next firings", owner.next_firings?.map((at) => h("div", null, dateTime(at), h("span.muted", null, ` ${countdown(at)}`)))],
    ["Workers", `${owner.workers}, with ${count(owner.in_flight)} in flight`],
    ["Processed", count(owner.processed)],
    ["Failures", count(owner.failures)],
    ["Retrying", some(owner.retrying)],
    ["Blocked", some(owner.blocked)],
    ["Aggregating", some(owner.aggregating)],
    ["Keys armed", some(owner.armed)],
    ["Keeps failing", owner.suspect && h("a.mono", { href: href("messages", { of: outline.from, id: owner.suspect }) }, owner.suspect)],
    ["Dead letters go to", blockLink(outline.dead_letter)],
  ];
}

/**
 * @param {Block} block
 * @param {Child} fold The button that folds its for_each.
 */
export function inspectBlock(block, fold) {
  const { ref, owner, destination, outline } = block;
  const spelled = new Set();
  const chains = Object.entries({ ...(outline.handlers && { Handlers: outline.handlers }), ...outline.events });
  return [
    h("div.buttons", null, [
      owner && startOrStop(block),
      fireNow(block),
      h("a.button", { href: href("tap", { of: ref }) }, "Tap"),
      (destination || outline.from) &&
        h("a.button", { href: href("messages", { of: outline.from ?? ref, subscription: outline.settings.subscription }) }, "Messages"),
      fold,
    ]),
    gauges([block]),
    owner?.last_error && [h("h3", null, `Last error, at ${moment(owner.last_error_at ?? "")}`), failure(owner.last_error)],
    facts([["State", badge(owner?.state)], ...figuresOf(block), ["Dead letters", deadLink(block)]]),
    listing(
      "Subscriptions",
      Object.entries(destination?.subscriptions ?? {}).map(([name, { depth, consumers, durable, selector }]) =>
        row(
          name,
          h("span.muted", null, `${count(depth)} waiting`),
          [!consumers && "no consumer", !durable && "not durable", selector].filter(Boolean).join(", "),
        ),
      ),
    ),
    listing(
      "Listeners",
      owners()
        .filter((other) => other.outline.from === ref)
        .map(blockRow),
    ),
    chains.map(([name, handlers]) => [h("h3", null, name), chain(handlers, spelled)]),
    h("h3", null, "Settings"),
    facts([
      ...Object.entries(outline.settings).map(([name, value]) => /** @type {[string, Child]} */ ([words(name), h("code", null, value)])),
      ["declared at", h("code", null, outline.position)],
    ]),
  ];
}

/**
 * @param {Block[]} blocks The instances of a for_each.
 * @param {Child} unfold
 */
export const inspectFamily = (blocks, unfold) => [
  h("div.buttons", null, unfold),
  gauges(blocks),
  listing(plural(blocks.length, "instance"), worstFirst(blocks).map(blockRow)),
];
