// What changes the daemon: asking first, the buttons, and the notice of how it went.

import { call, pathOf, reason } from "./api.js";
import { h, redraw, redrawNow } from "./dom.js";
import { refresh } from "./live.js";

/** @import { Block } from "./live.js" */

/** @typedef {{title: string, text: string, verb: string, destroys?: boolean}} Question */

/** @type {Question & {answer?: (yes: boolean) => void}} */
let question = { title: "", text: "", verb: "" };
let notice = { text: "", failed: false };
let fading = 0;
/** @type {Set<string>} */
const busy = new Set();

/**
 * @param {Question} asked
 * @returns {Promise<boolean>}
 */
function confirmed(asked) {
  return new Promise((answer) => {
    question = { ...asked, answer };
    redrawNow();
    /** @type {HTMLDialogElement} */ (document.getElementById("question")).showModal();
  });
}

/**
 * @param {string} text
 * @param {boolean} failed A failure stays until it is dismissed.
 */
function tell(text, failed = false) {
  clearTimeout(fading);
  notice = { text, failed };
  if (text && !failed) fading = setTimeout(() => tell(""), 6000);
  redraw();
}

/**
 * @param {object} action
 * @param {string} action.label
 * @param {string} action.on What it acts on, which has one action at a time.
 * @param {Question} [action.ask]
 * @param {() => Promise<string>} action.run Returns what to tell.
 * @param {string} [action.look]
 */
export function actionButton({ label, on, ask, run, look }) {
  async function onclick() {
    if (busy.has(on) || (ask && !(await confirmed(ask)))) return;
    busy.add(on);
    tell("");
    await run().then(tell, (error) => tell(`${label}: ${reason(error)}`, true));
    await refresh();
    busy.delete(on);
    redraw();
  }
  // A button that is disabled outright would lose the focus.
  return h("button", { type: "button", class: look, onclick, "aria-label": `${label} ${on}`, "aria-disabled": String(busy.has(on)) }, label);
}

/** @type {Record<string, string>} */
const whileStopped = {
  listener: "Its work in flight finishes. Messages then wait until it is started, unless its subscription is not durable.",
  source: "Its work in flight finishes. It then takes nothing in until it is started, and its callers are turned away.",
  trigger: "Its work in flight finishes. It then does not fire until it is started.",
};

/** @param {Block} block */
export function startOrStop({ ref, kind, owner }) {
  const stops = owner?.state === "running" || owner?.state === "backing_off";
  return actionButton({
    label: stops ? "Stop" : "Start",
    on: ref,
    ask: stops ? { title: `Stop ${ref}?`, text: whileStopped[kind], verb: "Stop" } : undefined,
    run: () => call("POST", `${pathOf(ref)}/${stops ? "stop" : "start"}`).then(() => `${stops ? "Stopped" : "Started"} ${ref}.`),
  });
}

/** @param {Block} block */
export const fireNow = ({ ref, kind, owner, outline }) =>
  kind === "trigger" &&
  outline.type !== "deadline" &&
  owner?.state === "running" &&
  actionButton({
    label: "Fire now",
    on: ref,
    ask: { title: `Fire ${ref}?`, text: "Its chain runs once, now. Its schedule stays as it is.", verb: "Fire" },
    run: () => call("POST", `${pathOf(ref)}/fire`).then(() => `Fired ${ref}.`),
  });

/** The dialog and the notice, which lie over every view. */
export function overlays() {
  /** @param {boolean} yes */
  const answer = (yes) => () => {
    question.answer?.(yes);
    /** @type {HTMLDialogElement} */ (document.getElementById("question")).close();
  };
  return [
    h(
      "dialog",
      { id: "question", "aria-labelledby": "question-title", oncancel: answer(false) },
      h("h2", { id: "question-title" }, question.title),
      h("p", null, question.text),
      h(
        "div.buttons",
        null,
        h("button", { type: "button", onclick: answer(false) }, "Cancel"),
        h("button.primary", { type: "button", class: question.destroys && "danger", onclick: answer(true) }, question.verb),
      ),
    ),
    h(
      "div",
      { role: "status" },
      notice.text &&
        h(
          "div.notice",
          { class: notice.failed && "bad" },
          notice.text,
          notice.failed && h("button", { type: "button", onclick: () => tell("") }, "Dismiss"),
        ),
    ),
  ];
}
