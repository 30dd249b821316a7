// Browses a destination's unfinished messages, and consumes none.

import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { count, dateTime, moment } from "../format.js";
import { destinations, live } from "../live.js";
import { href, param, setParams } from "../route.js";
import { badge, choiceField, countdown, empty, queryBar, selectorField, textField } from "../widgets.js";
import { Listing } from "./listing.js";
import { messageDetail, payloadColumn } from "./message.js";

/** @import { Stored } from "../types.js" */
/** @import { Column } from "../widgets.js" */

/** @type {Column<Stored>[]} */
const columns = [
  { title: "Sent", cell: ({ timestamp }) => moment(timestamp) },
  { title: "State", cell: ({ state }) => badge(state) },
  { title: "Id", look: "id mono", cell: ({ id }) => id },
  payloadColumn,
];

/** @type {Column<Stored>} */
const subscriptionColumn = { title: "Subscription", cell: ({ subscription }) => subscription };

/** @param {Stored} message */
const detail = (message) =>
  messageDetail(message, [
    ["State", badge(message.state)],
    ["Due", message.due && `${dateTime(message.due)}, ${countdown(message.due)}`],
    ["Subscription", message.subscription],
  ]);

const subscriptions = () => Object.entries(live.blocks.get(param("of"))?.destination?.subscriptions ?? {});

/** @type {import("../route.js").View} */
export function messagesView(left) {
  /** @type {Listing<Stored>} */
  const listing = new Listing(left);
  function read() {
    if (!subscriptions().some(([name]) => name === param("subscription"))) setParams({ subscription: "" });
    listing.open(`${pathOf(param("of"))}/messages`, { subscription: param("subscription"), selector: param("selector"), id: param("id") });
  }
  if (!param("of")) setParams({ of: destinations().sort((a, b) => b.depth - a.depth)[0]?.ref });
  if (!param("of")) return () => empty("The configuration has no queue or topic.");
  read();

  return () => {
    const of = param("of");
    const topic = of.startsWith("topic.");
    /** @type {(name: string, depth: number) => [string, string]} */
    const option = (name, depth) => [name, `${name} (${count(depth)})`];
    return [
      queryBar(
        read,
        choiceField(
          "Destination",
          "of",
          destinations().map(({ ref, depth }) => option(ref, depth)),
        ),
        topic && choiceField("Subscription", "subscription", [["", "all"], ...subscriptions().map(([name, { depth }]) => option(name, depth))]),
        selectorField(),
        textField("Id", "id", { class: "mono" }),
        h("button", null, "Refresh"),
      ),
      listing.draw(
        "message",
        topic ? columns.toSpliced(2, 0, subscriptionColumn) : columns,
        detail,
        param("selector") || param("id")
          ? "No unfinished message matches."
          : ["No message is waiting. ", h("a", { href: href("tap", { of }) }, `Tap ${of}`), " to see those that pass through."],
      ),
    ];
  };
}
