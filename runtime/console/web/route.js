// The address holds the view and what it shows, as #/tap?of=listener.price, so that it can be shared.

import { queryString } from "./api.js";
import { redraw } from "./dom.js";

/** @import { Query } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @typedef {(left: AbortSignal) => () => Child} View Opens a view, and returns what draws it. */

export const viewName = () => location.hash.match(/^#\/([\w-]+)/)?.[1] ?? "";

const params = () => new URLSearchParams(location.hash.replace(/^[^?]*/, ""));

/** @param {string} name */
export const param = (name) => params().get(name) ?? "";

/**
 * @param {string} view
 * @param {Query} [query]
 */
export const href = (view, query = {}) => `#/${view}${queryString(query)}`;

/** @param {Query} changes They do not open the view anew. */
export function setParams(changes) {
  history.replaceState(null, "", href(viewName() || "flows", { ...Object.fromEntries(params()), ...changes }));
  redraw();
}
