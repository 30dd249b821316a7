// The triggers, the next to fire first.

import { fireNow, startOrStop } from "../actions.js";
import { h } from "../dom.js";
import { moment, plural } from "../format.js";
import { blocksOf } from "../live.js";
import { badge, blockLink, countdown, deadLink, empty, figure, table } from "../widgets.js";

/** @import { Block } from "../live.js" */

/** @param {Block} block */
function schedule({ outline: { settings }, owner }) {
  if (settings.schedule) return [h("code", null, settings.schedule), h("span.muted", null, ` in ${settings.timezone ?? "UTC"}`)];
  if (settings.every) return [`every ${settings.every}`, Number(settings.count) > 0 && `, ${plural(Number(settings.count), "time")}`];
  return [`${settings.after} after it is armed`, h("span.muted", null, ` (${plural(owner?.armed ?? 0, "key")} armed)`)];
}

/** @param {Block} block */
const firings = ({ owner }) => owner?.next_firings ?? [];

/** @type {import("../widgets.js").Column<Block>[]} */
const columns = [
  { title: "Name", cell: ({ ref }) => blockLink(ref), sort: ({ ref }) => ref },
  { title: "State", cell: ({ owner }) => badge(owner?.state) },
  { title: "Type", cell: ({ outline }) => outline.type },
  { title: "Schedule", cell: schedule },
  { title: "Next firing", cell: (block) => moment(firings(block)[0]) },
  { title: "", look: "countdown", cell: (block) => firings(block)[0] && h("strong", null, countdown(firings(block)[0])) },
  { title: "Then", look: "fill", cell: (block) => h("span.muted", null, firings(block).slice(1).map(moment).join(", ")) },
  { title: "Runs", look: "num", cell: ({ owner }) => figure(owner?.processed ?? 0) },
  { title: "Failures", look: "num", cell: ({ owner }) => figure(owner?.failures ?? 0) },
  { title: "Dead", look: "num", cell: deadLink },
  { title: "Actions", look: "actions", cell: (block) => [fireNow(block), startOrStop(block)] },
];

/** @type {import("../route.js").View} */
export const triggersView = () => {
  /** @param {Block} block */
  const due = (block) => Date.parse(firings(block)[0]) || Number.MAX_SAFE_INTEGER;
  /** @type {string[]} Rows keep their places while the view is open, so that no button moves from under the pointer. */
  const order = blocksOf("trigger")
    .sort((a, b) => due(a) - due(b))
    .map(({ ref }) => ref);
  return () => {
    const triggers = blocksOf("trigger").sort((a, b) => order.indexOf(a.ref) - order.indexOf(b.ref));
    return h(
      "div.page",
      null,
      table("Triggers", columns, triggers, ({ ref }) => ref) ?? empty("The configuration has no trigger."),
      triggers.length > 0 && h("p.footnote", null, `Times are in this browser's zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`),
    );
  };
};
