// Dead letters with their cause, to replay or discard.

import { actionButton } from "../actions.js";
import { call } from "../api.js";
import { focusOn, h } from "../dom.js";
import { count, dateTime, moment, plural } from "../format.js";
import { live, owners } from "../live.js";
import { href, param } from "../route.js";
import { badge, blockLink, choiceField, facts, failure, queryBar, selectorField, textField } from "../widgets.js";
import { Listing } from "./listing.js";
import { messageDetail, payloadColumn } from "./message.js";

/** @import { Query } from "../api.js" */
/** @import { DeadLetter } from "../types.js" */

/** @type {import("../widgets.js").Column<DeadLetter>[]} */
const columns = [
  { title: "Failed", cell: ({ failed_at }) => moment(failed_at) },
  { title: "Owner", cell: ({ owner }) => owner },
  { title: "Kind", cell: ({ kind }) => badge(kind) },
  { title: "Cause", look: "cause", cell: ({ cause }) => cause.slice(0, 300) },
  payloadColumn,
];

/** Says where the dead letters are that this view does not list. */
function elsewhere() {
  const queues = new Set(owners().flatMap(({ ref, outline }) => (!param("of") || ref === param("of") ? (outline.dead_letter ?? []) : [])));
  const links = [...queues].map((of, i) => [i > 0 && ", ", h("a", { href: href("messages", { of }) }, of)]);
  return queues.size > 0 && h("p.footnote", null, "Owners with a dead_letter queue send theirs there: ", links, ".");
}

/** @type {import("../route.js").View} */
export function deadLettersView(left) {
  /** @type {Listing<DeadLetter>} */
  const listing = new Listing(left);
  const read = () => listing.open("dead-letters", { of: param("of"), selector: param("selector"), id: param("id") });
  read();

  /** @type {(method: string, path: string, query: Query, done: string) => () => Promise<string>} */
  const act = (method, path, query, done) => async () => {
    try {
      return `${done} ${plural((await call(method, path, query)).count, "dead letter")}.`;
    } finally {
      await listing.read();
      if (listing.items.length === 0) focusOn("main");
    }
  };

  /**
   * @param {Query} query
   * @param {string} which The dead letters that the query picks, in words.
   * @param {boolean} all
   */
  const buttons = (query, which, all) => [
    actionButton({
      label: all ? "Replay all" : "Replay",
      on: which,
      look: all ? undefined : "primary",
      ask: all
        ? { title: `Replay ${which}?`, text: "Each goes back to its owner with fresh attempts, listed here or not.", verb: "Replay" }
        : undefined,
      run: act("POST", "dead-letters/replay", query, "Replayed"),
    }),
    actionButton({
      label: all ? "Discard all" : "Discard",
      on: which,
      ask: {
        title: `Discard ${which}?`,
        text: `This cannot be undone.${all ? " It includes those that are not listed here." : ""}`,
        verb: "Discard",
        destroys: true,
      },
      run: act("DELETE", "dead-letters", query, "Discarded"),
    }),
  ];

  /** @param {DeadLetter} letter */
  const detail = (letter) => [
    h(
      "div.title",
      null,
      h("h2", null, "Cause"),
      h("div.buttons", null, buttons({ of: letter.owner, id: letter.id }, `dead letter ${letter.id}`, false)),
    ),
    failure(letter.cause),
    facts([
      ["Owner", blockLink(letter.owner)],
      ["Handler", letter.handler && [h("code", null, letter.handler), h("span.muted", null, ` at ${letter.position}`)]],
      ["Outcome", [badge(letter.kind), ` after ${plural(letter.attempts, "attempt")}`]],
      ["Failed", dateTime(letter.failed_at)],
      ["Read from", letter.file && h("code", null, letter.line ? `${letter.file}:${letter.line}` : letter.file)],
    ]),
    h("h3", null, "Message"),
    messageDetail(letter, []),
  ];

  return () => {
    const { of, selector, id } = listing.query;
    const which = `all dead letters${of ? ` of ${of}` : ""}${selector ? ` where ${selector}` : ""}${id ? ` with the id ${id}` : ""}`;
    const holders = [...live.blocks.values()].filter(({ ref, dead }) => dead > 0 || ref === of);
    return [
      queryBar(
        read,
        choiceField("Owner", "of", [
          ["", "all"],
          ...holders.map(({ ref, dead }) => /** @type {[string, string]} */ ([ref, `${ref} (${count(dead)})`])),
        ]),
        selectorField(),
        textField("Id", "id", { class: "mono" }),
        h("button", null, "Refresh"),
        h("span.grow"),
        listing.items.length > 0 && buttons(listing.query, which, true),
      ),
      listing.draw("dead letter", columns, detail, selector || id ? "No dead letter matches." : "There are no dead letters."),
      elsewhere(),
    ];
  };
}
