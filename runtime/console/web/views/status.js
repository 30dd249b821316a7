// Everything in tables, which can be sorted and narrowed.

import { startOrStop } from "../actions.js";
import { sparkline } from "../chart.js";
import { h } from "../dom.js";
import { bytes, count, moment, rate } from "../format.js";
import { destinations, live, matches, owners, tones } from "../live.js";
import { href, param } from "../route.js";
import { badge, blockFilter, blockLink, deadLink, empty, figure, table } from "../widgets.js";

/** @import { Block } from "../live.js" */
/** @import { ClusterDaemon, PluginStatus } from "../types.js" */
/** @import { Column } from "../widgets.js" */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {(n: number) => string} [format]
 * @param {string} [tone]
 * @returns {Column<Row>}
 */
const number = (title, value, format = count, tone = undefined) => ({
  title,
  look: "num",
  sort: (row) => value(row) ?? 0,
  cell: (row) => figure(value(row) ?? 0, format, tone),
});

/** @param {{last_error?: string, last_error_at?: string}} [of] */
const lastError = ({ last_error, last_error_at = "" } = {}) =>
  h("span.muted", { title: last_error }, last_error && `${moment(last_error_at)} ${last_error}`);

/** @type {Column<Block>} */
const name = { title: "Name", cell: ({ ref }) => blockLink(ref), sort: ({ ref }) => ref };
/** @type {Column<Block>} */
const deadLetters = { title: "Dead", look: "num", cell: deadLink, sort: ({ dead }) => dead };
/** @param {Block} block */
const tapLink = ({ ref }) => h("a.button", { href: href("tap", { of: ref }), "aria-label": `Tap ${ref}` }, "Tap");

/** @type {Column<Block>[]} */
const ownerColumns = [
  name,
  { title: "State", cell: ({ owner }) => badge(owner?.state), sort: ({ tone }) => tones.indexOf(tone) },
  { title: "From", cell: ({ outline }) => h("span.muted", null, outline.from ?? outline.type), sort: ({ outline }) => outline.from ?? "" },
  number("Rate", (block) => block.rate, rate),
  { title: "5 minutes", cell: (block) => sparkline([block], "count") },
  number("Waiting", ({ depth }) => depth),
  number("Workers", ({ owner }) => owner?.workers),
  number("In flight", ({ owner }) => owner?.in_flight),
  number("Processed", ({ owner }) => owner?.processed),
  number("Failures", ({ owner }) => owner?.failures),
  number("Retrying", ({ owner }) => owner?.retrying, count, "warn"),
  deadLetters,
  { title: "Last error", look: "fill", cell: ({ owner }) => lastError(owner) },
  { title: "Actions", look: "actions", cell: (block) => [tapLink(block), startOrStop(block)] },
];

/** @type {Column<Block>[]} */
const destinationColumns = [
  name,
  number("Rate", (block) => block.rate, rate),
  { title: "5 minutes", cell: (block) => sparkline([block], "count") },
  number("Waiting", ({ depth }) => depth),
  { title: "5 minutes", cell: (block) => sparkline([block], "depth") },
  number("Size", ({ destination }) => destination?.bytes, bytes),
  number("Delayed", ({ destination }) => destination?.delayed),
  number("Sent", ({ destination }) => destination?.sent),
  deadLetters,
  { title: "", look: "fill", cell: ({ tone, trouble }) => tone === "bad" && h("span.badge.bad", null, trouble) },
  {
    title: "Actions",
    look: "actions",
    cell: (block) => [tapLink(block), h("a.button", { href: href("messages", { of: block.ref }) }, "Messages")],
  },
];

/** @type {Column<PluginStatus & {name: string}>[]} */
const pluginColumns = [
  { title: "Name", cell: ({ name }) => name },
  { title: "State", cell: ({ pids }) => badge(pids?.length ? "running" : "down") },
  { title: "Process ids", cell: ({ pids }) => pids?.join(", ") },
  number("Restarts", ({ restarts }) => restarts, count, "warn"),
  number("Calls", ({ calls }) => calls),
  number(
    "Latency",
    ({ latency_ms }) => latency_ms,
    (n) => `${n.toFixed(2)} ms`,
  ),
  { title: "Last error", look: "fill", cell: (plugin) => lastError(plugin) },
];

/** @type {Column<{name: string, messages: number}>[]} */
const orphanColumns = [
  { title: "Name", cell: ({ name }) => name },
  number("Messages", ({ messages }) => messages),
  { title: "To remove it", look: "fill", cell: ({ name }) => h("code", null, `flowd delete ${name}`) },
];

/**
 * @param {string} daemon
 * @returns {string[]} the owners that no other daemon runs
 */
const runsAlone = (daemon) =>
  owners()
    .filter(({ owner }) => owner?.daemons?.length === 1 && owner.daemons[0] === daemon)
    .map(({ ref }) => ref);

/** @type {Column<ClusterDaemon>[]} */
const daemonColumns = [
  { title: "Name", cell: ({ name, self }) => (self ? `${name} (this one)` : name) },
  { title: "Role", cell: ({ keeper }) => (keeper ? "keeper" : "member") },
  { title: "State", cell: ({ silent }) => badge(silent ? "down" : "running") },
  { title: "Runs alone", look: "fill", cell: ({ name }) => runsAlone(name).join(", ") },
];

/** @type {import("../route.js").View} */
export const statusView = () => () => {
  const [words, troubled] = [param("q"), param("trouble")];
  /** @param {Block} block */
  const wanted = (block) => matches(block, words) && (!troubled || block.tone !== "");
  /** @param {{name: string}} other */
  const named = ({ name }) => name.toLowerCase().includes(words.trim().toLowerCase());
  const plugins = Object.entries(live.status?.plugins ?? {}).map(([name, plugin]) => ({ name, ...plugin }));
  const tables = [
    table("Destinations", destinationColumns, destinations().filter(wanted), ({ ref }) => ref),
    table("Listeners, sources and triggers", ownerColumns, owners().filter(wanted), ({ ref }) => ref),
    table(
      "Plugins",
      pluginColumns,
      plugins.filter((plugin) => named(plugin) && !(troubled && plugin.pids?.length)),
      ({ name }) => name,
    ),
    table(
      `Daemons (NATS syncs: ${live.status?.cluster?.sync})`,
      daemonColumns,
      (live.status?.cluster?.daemons ?? []).filter((daemon) => named(daemon) && (!troubled || daemon.silent)),
      ({ name }) => name,
    ),
    table("Orphans", orphanColumns, (live.status?.orphans ?? []).filter(named), ({ name }) => name),
  ];
  return [h("div.toolbar", null, blockFilter()), h("div.page", null, tables.some(Boolean) ? tables : empty("Nothing matches."))];
};
