// Watches the messages that go by at a destination or an owner.

import { lines, pathOf, reason } from "../api.js";
import { h, redraw } from "../dom.js";
import { clock, count, plural } from "../format.js";
import { destinations, owners } from "../live.js";
import { preview } from "../payload.js";
import { param } from "../route.js";
import { badge, choiceField, empty, identity, picker, queryBar, selectorField } from "../widgets.js";
import { trace } from "./trace.js";

/** @import { Child } from "../dom.js" */
/** @import { Excerpt, TapEvent } from "../types.js" */

/** @typedef {TapEvent & {message: Excerpt}} Tapped */

const kept = 200;
const rates = ["10", "1", "100"];

/** @type {import("../widgets.js").Column<Tapped>[]} */
const columns = [
  { title: "Time", cell: ({ at }) => clock(at) },
  { title: "Outcome", cell: ({ outcome, chain }) => [badge(outcome ?? "sent"), chain && h("span.muted", null, ` ${chain}`)] },
  { title: "Payload", look: "fill mono", cell: ({ message }) => preview(message) },
];

/** @type {import("../route.js").View} */
export function tapView(left) {
  /** @type {Tapped[]} The newest first. */
  let events = [];
  /** @type {Tapped | undefined} */
  let picked;
  /** @type {Child} The trace of the picked one, which is costly to work out. */
  let detail;
  let [seen, missed, failure, state] = [0, 0, "", "paused"];
  let tapping = new AbortController();

  function pause() {
    tapping.abort();
    state = "paused";
    redraw();
  }

  /** @param {Tapped} event */
  function pick(event) {
    [picked, detail] = [event, trace(event)];
  }

  async function resume() {
    pause();
    if (!param("of")) return;
    tapping = new AbortController();
    const { signal } = tapping;
    [failure, state] = ["", "connecting"];
    try {
      for await (const [event] of lines(`${pathOf(param("of"))}/tap`, { selector: param("selector"), rate: param("rate") || rates[0] }, signal)) {
        if (signal.aborted) return;
        state = "live";
        missed += event.missed ?? 0;
        if (event.message) {
          seen++;
          events = [event, ...events.slice(0, kept - 1)];
          if (!picked) pick(event);
        }
        redraw();
      }
    } catch (error) {
      if (!signal.aborted) failure = reason(error);
    }
    if (!signal.aborted) pause();
  }

  function start() {
    [events, picked, seen, missed] = [[], undefined, 0, 0];
    resume();
  }

  left.addEventListener("abort", pause);
  start();

  return () => {
    const of = param("of");
    const targets = [...owners(), ...destinations()].map(({ ref }) => /** @type {[string, string]} */ ([ref, ref]));
    const list = picker("Tapped messages", columns, events, picked, (event) => {
      pause();
      pick(event);
    });
    const waiting = state === "paused" ? "The tap is paused." : `Waiting for a message at ${of}…`;
    return [
      queryBar(
        start,
        choiceField("Tap", "of", [["", "choose…"], ...targets]),
        selectorField(),
        choiceField(
          "At most",
          "rate",
          rates.map((rate) => [rate, `${rate} a second`]),
        ),
        h("button", null, "Apply"),
        h("span.grow"),
        of && [
          h("span.badge", { id: "tap-state", class: state === "live" && "good" }, state),
          h("button", { type: "button", onclick: state === "paused" ? resume : pause }, state === "paused" ? "Resume" : "Pause"),
        ],
      ),
      h(
        "div.split.tapped",
        null,
        h(
          "div.column",
          null,
          failure && h("pre.failure", { role: "alert" }, failure),
          h(
            "div.list",
            null,
            list ||
              (!failure &&
                empty(
                  of
                    ? waiting
                    : "Choose a listener, source or trigger to see each handler's work, or a queue or topic to see what is sent to it. A tap never slows the flow.",
                )),
          ),
          list &&
            h(
              "p.footnote",
              null,
              `${plural(seen, "message")} seen`,
              missed > 0 && `; ${count(missed)} left out, so as not to slow the flow`,
              ". Picking one pauses the tap.",
            ),
        ),
        picked && h("aside.detail", { key: identity(picked), tabindex: 0, "aria-label": "The picked message" }, detail),
      ),
    ];
  };
}
