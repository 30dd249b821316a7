// A list of stored messages, read from the daemon no further than it is shown.

import { lines, reason } from "../api.js";
import { h, redraw } from "../dom.js";
import { clock, plural } from "../format.js";
import { empty, picker } from "../widgets.js";

/** @import { Query } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Message } from "../types.js" */

const [firstRows, mostRows, mostText] = [100, 1000, 64 << 20];

/** @template {Message} Item */
export class Listing {
  /** @type {Item[]} */
  items = [];
  /** @type {Item | undefined} */
  picked;
  /** @type {Query} What the items were asked for with. */
  query = {};
  #path = "";
  #limit = firstRows;
  #more = false;
  #failure = "";
  #readAt = 0;
  #reading = new AbortController();

  /** @param {AbortSignal} left */
  constructor(left) {
    left.addEventListener("abort", () => this.#reading.abort());
  }

  /**
   * @param {string} path
   * @param {Query} query
   */
  open(path, query) {
    [this.#path, this.query, this.#limit, this.items, this.picked, this.#readAt, this.#failure] = [path, query, firstRows, [], undefined, 0, ""];
    return this.read();
  }

  /** Reads the list again. If the picked message is gone, the one in its place is picked. */
  async read() {
    this.#reading.abort();
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    /** @type {Item[]} */
    const items = [];
    let [text, more, failure] = [0, false, ""];
    try {
      for await (const [item, length] of lines(this.#path, this.query, signal)) {
        more = items.length === this.#limit || text > mostText;
        if (more) break;
        items.push(item);
        text += length;
      }
    } catch (error) {
      failure = reason(error);
    }
    if (signal.aborted) return;
    const place = this.picked ? this.items.indexOf(this.picked) : 0;
    this.picked = items.find(({ id }) => id === this.picked?.id) ?? items[Math.min(place, items.length - 1)];
    [this.items, this.#more, this.#failure, this.#readAt] = [items, more, failure, Date.now()];
    redraw();
  }

  /** @param {string} thing */
  #summary(thing) {
    const readMore = () => {
      this.#limit = mostRows;
      this.read();
    };
    return h(
      "p.footnote",
      null,
      `${this.#more ? "The first " : ""}${plural(this.items.length, thing)}, as of ${clock(this.#readAt).slice(0, 8)}. `,
      this.#more &&
        (this.items.length === firstRows ? h("button", { type: "button", onclick: readMore }, "Show more") : "Use a selector to find the others."),
    );
  }

  /**
   * @param {string} thing
   * @param {import("../widgets.js").Column<Item>[]} columns
   * @param {(item: Item) => Child} detail
   * @param {Child} none What to say if there is no item.
   */
  draw(thing, columns, detail, none) {
    const { items, picked } = this;
    const list = picker(`${thing}s`, columns, items, picked, (item) => {
      this.picked = item;
    });
    return h(
      "div.split",
      null,
      h(
        "div.column",
        null,
        this.#failure && h("pre.failure", { role: "alert" }, this.#failure),
        h("div.list", null, list || (!this.#failure && empty(this.#readAt ? none : "Reading…"))),
        list && this.#summary(thing),
      ),
      picked && h("aside.detail", { tabindex: 0, "aria-label": `The picked ${thing}` }, detail(picked)),
    );
  }
}
