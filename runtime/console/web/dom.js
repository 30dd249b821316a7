// Views describe the page with h, and the page is patched to match, so that
// focus, scrolling and selected text outlive each refresh. Strings only ever
// become text nodes and attribute values.

/** @typedef {Record<string, any>} Props Attributes, but for `key`, `style` (an object) and handlers such as `onclick`. */
/** @typedef {{tag: string, props: Props, children: Child[]}} Tag */
/** @typedef {Tag | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

/**
 * @param {string} tag A name with its classes, as "span.badge.bad".
 * @param {Props | null} [props]
 * @param {...Child} children
 * @returns {Tag}
 */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  return { tag: name, props: { ...props, class: [...classes, props?.class].filter(Boolean).join(" ") || undefined }, children };
}

/**
 * Spells out the characters that are invisible, or that reorder what is around them.
 * @param {string} text
 */
const inert = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (c) =>
    c === "\r" ? "\\r" : `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** @type {WeakMap<Node, {key: string, props: Props}>} */
const drawn = new WeakMap();

/**
 * @param {Child[]} children
 * @param {string} path
 * @param {Map<string, Tag | string>} into Keyed by `key`, or else by place, which an absent sibling does not shift.
 */
function flatten(children, path, into) {
  children.forEach((child, i) => {
    if (Array.isArray(child)) flatten(child, `${path}${i}.`, into);
    else if (child && typeof child === "object") into.set(`${path}${child.tag}:${child.props.key ?? i}`, child);
    else if (child || child === 0) into.set(`${path}${i}`, inert(String(child)));
  });
  return into;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function patch(parent, children) {
  const wanted = flatten(children, "", new Map());
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key ?? "";
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    if (typeof child !== "string") {
      setProps(/** @type {HTMLElement} */ (node), drawn.get(node)?.props ?? {}, child.props);
      patch(/** @type {Element} */ (node), child.children);
    } else if (node.nodeValue !== child) node.nodeValue = child;
    drawn.set(node, { key, props: typeof child === "string" ? {} : child.props });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Element} parent
 * @param {Tag | string} child
 */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode("");
  return document.createElementNS(child.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, child.tag);
}

/**
 * @param {HTMLElement} element
 * @param {Props} before
 * @param {Props} props
 */
function setProps(element, before, props) {
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === before[name]) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** @type {() => Child} */
let page = () => null;
let pending = false;

/** @param {() => Child} draw Describes the whole page. */
export function mount(draw) {
  page = draw;
  addEventListener("resize", redraw);
  redraw();
}

/** Has the page patched before it is next painted. */
export function redraw() {
  if (!pending) requestAnimationFrame(redrawNow);
  pending = true;
}

export function redrawNow() {
  pending = false;
  const focused = document.activeElement;
  patch(/** @type {Element} */ (document.getElementById("app")), [page()]);
  // An element that is moved, as by sorting, loses the focus.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * Patches the page, and focuses the first element that matches.
 * @param {string} selector
 */
export function focusOn(selector) {
  redrawNow();
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
}
