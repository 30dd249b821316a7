// The frame around the views: navigation, banners, signing in, the theme and the keys.

import { overlays } from "./actions.js";
import { hasToken, setToken } from "./api.js";
import { focusOn, h, mount, redraw } from "./dom.js";
import { compact, duration, moment } from "./format.js";
import { live, now, refresh, total, watch } from "./live.js";
import { href, viewName } from "./route.js";
import { deadLettersView } from "./views/dead-letters.js";
import { flowsView } from "./views/flows.js";
import { messagesView } from "./views/messages.js";
import { statusView } from "./views/status.js";
import { tapView } from "./views/tap.js";
import { triggersView } from "./views/triggers.js";
import { facts } from "./widgets.js";

/** @import { Child } from "./dom.js" */

const views = [
  { name: "flows", title: "Flows", open: flowsView },
  { name: "status", title: "Status", open: statusView },
  { name: "messages", title: "Messages", open: messagesView },
  { name: "tap", title: "Tap", open: tapView },
  { name: "dead-letters", title: "Dead letters", open: deadLettersView },
  { name: "triggers", title: "Triggers", open: triggersView },
];

/** @type {{key: number, draw: () => Child, leaving: AbortController} | undefined} */
let opened;
let openings = 0;

const currentView = () => views.find(({ name }) => name === viewName()) ?? views[0];

function leave() {
  opened?.leaving.abort();
  opened = undefined;
}

function content() {
  if (live.needsToken) {
    leave();
    return signIn();
  }
  if (!live.status) return h("main");
  if (!opened) {
    const leaving = new AbortController();
    opened = { key: ++openings, draw: currentView().open(leaving.signal), leaving };
  }
  return h("main", { key: opened.key, tabindex: -1, class: live.failure && "stale", "aria-label": currentView().title }, opened.draw());
}

function signIn() {
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    setToken(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim());
    await refresh();
  }
  return h(
    "main",
    { key: "sign-in" },
    h(
      "form.sign-in",
      { onsubmit },
      h("h2", null, "This flowd asks for a token"),
      h("p", null, "Enter the ", h("code", null, "api_token"), " of its flowd block. It is kept until this tab is closed."),
      h("input", { name: "token", type: "password", "aria-label": "API token", required: true, autofocus: true, autocomplete: "current-password" }),
      hasToken() && h("p.bad", { role: "alert" }, live.refused ? "That token was not accepted." : `No contact: ${live.failure}.`),
      h("button.primary", null, "Sign in"),
    ),
  );
}

function signOut() {
  setToken("");
  location.reload();
}

const themes = ["auto", "light", "dark"];
const theme = () => localStorage.getItem("flowd-theme") ?? themes[0];

function nextTheme() {
  localStorage.setItem("flowd-theme", themes[(themes.indexOf(theme()) + 1) % themes.length]);
  redraw();
}

const keysDialog = () => /** @type {HTMLDialogElement} */ (document.getElementById("keys"));
const showKeys = () => keysDialog().showModal();

function header() {
  const dead = total(live.blocks.values(), "dead");
  const { status, failure, needsToken } = live;
  const links = views.map(({ name, title }) =>
    h(
      "a",
      { href: href(name), "aria-current": name === currentView().name && "page" },
      title,
      name === "dead-letters" && dead > 0 && h("span.badge.warn", null, compact(dead)),
    ),
  );
  return h(
    "header.top",
    null,
    h("h1", null, h("img", { src: "console/icon.svg", alt: "" }), "flowd"),
    !needsToken && h("nav", { "aria-label": "Views" }, links),
    h("span.grow"),
    status && !failure && h("span.uptime", null, h("i.dot"), `Up ${duration(now() - Date.parse(status.started_at))}`),
    h("button.quiet", { type: "button", id: "theme", onclick: nextTheme }, `Theme: ${theme()}`),
    h("button.quiet", { type: "button", onclick: showKeys }, "Keys"),
    hasToken() && !needsToken && h("button.quiet", { type: "button", onclick: signOut }, "Sign out"),
  );
}

/** @param {string} text Its first line is shown, and opens the rest. */
function folded(text) {
  const [first, ...rest] = text.trim().split("\n");
  if (rest.length === 0) return h("div.mono", null, first);
  return h("details", null, h("summary.mono", null, first), h("pre", { tabindex: 0 }, rest.join("\n")));
}

function banners() {
  const { failure, needsToken, heardAt, status } = live;
  const reload = status?.reload;
  return (
    !needsToken && [
      failure &&
        h(
          "div.banner",
          { role: "alert" },
          h("strong", null, "No contact: "),
          `${failure}. `,
          heardAt > 0 && `The figures are from ${moment(heardAt)}. `,
          "Trying again each second.",
        ),
      reload?.error &&
        h(
          "div.banner",
          { role: "alert" },
          h("strong", null, `The reload at ${moment(reload.at)} failed. `),
          "The configuration from before it is still running.",
          folded(reload.error),
        ),
    ]
  );
}

const keys = () =>
  h(
    "dialog",
    { id: "keys", "aria-label": "Keys" },
    h("h2", null, "Keys"),
    facts([
      [`1 to ${views.length}`, "Go to a view"],
      ["/", "Go to the filter or selector"],
      ["Arrows", "Move in the graph, or in a list of messages"],
      ["Enter", "Select a block"],
      ["Esc", "Clear the selection, or close a dialog"],
      ["?", "Show these keys"],
    ]),
    h("div.buttons", null, h("button", { type: "button", onclick: () => keysDialog().close() }, "Close")),
  );

addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input:not([type=checkbox]), select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const view = views[Number(event.key) - 1];
  if (view) location.hash = href(view.name);
  else if (event.key === "/") focusOn("[data-search]");
  else if (event.key === "?") showKeys();
  else return;
  event.preventDefault();
});

addEventListener("hashchange", () => {
  leave();
  focusOn("main");
  scrollTo(0, 0); // In a narrow window the whole page scrolls, and the focus would push the header out.
});

mount(() => {
  document.documentElement.dataset.theme = theme();
  document.title = `${currentView().title} · flowd at ${location.host}`;
  return [header(), banners(), content(), overlays(), keys()];
});
watch();
