// The small parts that views share.

import { focusOn, h, redraw } from "./dom.js";
import { byName, count, duration, words } from "./format.js";
import { live, now } from "./live.js";
import { href, param, setParams } from "./route.js";

/** @import { Child, Props } from "./dom.js" */
/** @import { Block } from "./live.js" */

/** @type {Record<string, string>} The tone of each state and outcome that has one. */
const toneOf = {
  running: "good",
  ok: "good",
  recovered: "good",
  retrying: "warn",
  blocked: "warn",
  expired: "warn",
  backing_off: "bad",
  down: "bad",
  failed: "bad",
  rejected: "bad",
  unavailable: "bad",
  ambiguous: "bad",
};

/** @param {string} [state] */
export const badge = (state) => state && h("span.badge", { class: toneOf[state] }, words(state));

/** @param {string} [ref] */
export const blockLink = (ref) => (ref && live.blocks.has(ref) ? h("a", { href: href("flows", { select: ref }) }, ref) : ref);

/**
 * A number, which fades if it is zero.
 * @param {number} n
 * @param {(n: number) => string} [format]
 * @param {string} [tone]
 */
export const figure = (n, format = count, tone = undefined) => h("span", { class: n ? tone : "zero" }, format(n));

/** @param {Block} block */
export const deadLink = ({ ref, dead }) => (dead ? h("a.warn", { href: href("dead-letters", { of: ref }) }, count(dead)) : figure(0));

/** @param {string} time */
export const countdown = (time) => `in ${duration(Date.parse(time) - now())}`;

/** @param {...Child} text */
export const empty = (...text) => h("p.empty", null, text);

/** @param {string} [text] */
export const failure = (text) => text && h("pre.failure", null, text);

/** @param {[string, Child][]} pairs Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    null,
    pairs.map(([name, value]) => (value || value === 0) && [h("dt", null, name), h("dd", null, value)]),
  );

/**
 * @param {string} label
 * @param {string} name The parameter of the address that it starts with.
 * @param {Props} [props]
 */
export const textField = (label, name, props) =>
  h("label", null, label, h("input", { name, value: param(name), autocomplete: "off", spellcheck: "false", ...props }));

export const selectorField = () => textField("Selector", "selector", { placeholder: "region = 'eu'", class: "wide mono", "data-search": true });

/**
 * A list that submits its form. What the address names stays in it, even once a reload has removed it.
 * @param {string} label
 * @param {string} name
 * @param {[string, string][]} options Values with their labels.
 */
export function choiceField(label, name, options) {
  const chosen = param(name);
  const all = !chosen || options.some(([value]) => value === chosen) ? options : [[chosen, chosen], ...options];
  return h(
    "label",
    null,
    label,
    h(
      "select",
      { name, onchange: (/** @type {Event} */ event) => /** @type {HTMLSelectElement} */ (event.target).form?.requestSubmit() },
      all.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text)),
    ),
  );
}

/**
 * A bar of fields, which go into the address when it is submitted.
 * @param {() => void} submitted
 * @param {...Child} fields
 */
export function queryBar(submitted, ...fields) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const values = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    setParams(Object.fromEntries(values.map(([name, value]) => [name, String(value).trim()])));
    submitted();
  }
  return h("form.toolbar", { onsubmit }, fields);
}

/** The fields that narrow a view to some blocks. */
export function blockFilter() {
  /** @param {Event} event */
  const input = (event) => /** @type {HTMLInputElement} */ (event.target);
  return [
    textField("Filter", "q", {
      type: "search",
      placeholder: "name, type or state",
      "data-search": true,
      oninput: (/** @type {Event} */ event) => setParams({ q: input(event).value }),
    }),
    h(
      "label",
      null,
      h("input", {
        type: "checkbox",
        checked: Boolean(param("trouble")),
        onchange: (/** @type {Event} */ event) => setParams({ trouble: input(event).checked ? "1" : "" }),
      }),
      "Only what needs attention",
    ),
  ];
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [look] "num" is for figures, and "fill" takes the room that is left.
 * @property {(row: Row) => number | string} [sort] Numbers go largest first.
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 */
const cells = (columns, row) => columns.map(({ cell, look }) => h("td", { class: look }, cell(row)));

/** @type {Map<string, {title: string, reversed: boolean}>} By the table's label. */
const orders = new Map();

/**
 * A table that its headings sort.
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 */
export function table(label, columns, rows, keyOf) {
  if (rows.length === 0) return null;
  const order = orders.get(label);
  const by = columns.find(({ title }) => title === order?.title)?.sort;
  const numeric = typeof by?.(rows[0]) === "number";
  const sorted = by ? rows.toSorted((a, b) => (numeric ? Number(by(b)) - Number(by(a)) : byName(String(by(a)), String(by(b))))) : [...rows];
  if (order?.reversed) sorted.reverse();
  const headings = columns.map(({ title, look, sort }) => {
    const chosen = title === order?.title;
    function onclick() {
      orders.set(label, { title, reversed: chosen && !order.reversed });
      redraw();
    }
    return h(
      "th",
      { class: look, scope: "col", "aria-sort": chosen && (numeric === order.reversed ? "ascending" : "descending") },
      sort ? h("button", { type: "button", onclick }, title) : title,
    );
  });
  return h(
    "section",
    null,
    h("h2", null, label, h("span.tally", null, rows.length)),
    h(
      "table",
      { "aria-label": label },
      h("thead", null, h("tr", null, headings)),
      h(
        "tbody",
        null,
        sorted.map((row) => h("tr", { key: keyOf(row) }, cells(columns, row))),
      ),
    ),
  );
}

/** @type {WeakMap<object, number>} */
const identities = new WeakMap();
let lastIdentity = 0;

/**
 * A key for something that has none: ids can repeat.
 * @param {object} thing
 */
export function identity(thing) {
  if (!identities.has(thing)) identities.set(thing, ++lastIdentity);
  return identities.get(thing);
}

/**
 * A table of which one row is picked, by a click or by the arrow keys.
 * @template {object} Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {Row | undefined} picked
 * @param {(row: Row) => void} pick
 */
export function picker(label, columns, rows, picked, pick) {
  const current = Math.max(0, picked ? rows.indexOf(picked) : 0);
  /** @param {number} i */
  function go(i) {
    pick(rows[Math.max(0, Math.min(i, rows.length - 1))]);
    focusOn(".picker [aria-selected=true]");
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity, Enter: 0 }[event.key];
    if (by === undefined) return;
    event.preventDefault();
    go(current + by);
  }
  const headings = columns.map(({ title, look }) => h("th", { class: look, scope: "col" }, title));
  const body = rows.map((row, i) =>
    h(
      "tr",
      { key: identity(row), tabindex: i === current ? 0 : -1, "aria-selected": String(row === picked), onpointerdown: () => go(i) },
      cells(columns, row),
    ),
  );
  return (
    rows.length > 0 &&
    h("table.picker", { role: "grid", "aria-label": label, onkeydown }, h("thead", null, h("tr", null, headings)), h("tbody", null, body))
  );
}
