// The first view: the daemon's totals, the graph, and the panel beside it.

import { gauge } from "../chart.js";
import { focusOn, h, redraw } from "../dom.js";
import { plural } from "../format.js";
import { destinations, live, matches, owners } from "../live.js";
import { param, setParams } from "../route.js";
import { blockFilter, empty } from "../widgets.js";
import { familyOf, graphDrawer, graphOf } from "./graph.js";
import { inspectBlock, inspectFamily, overview } from "./inspector.js";

/** @type {Set<string>} The for_each blocks whose instances each have a node. */
const unfolded = new Set();

const legend = () =>
  h(
    "span.legend",
    { "aria-hidden": "true" },
    Object.entries({ busy: "moving", flow: "quiet", arms: "deadline", dead: "dead letters" }).map(([look, text]) =>
      h("span", null, h("svg", { width: 20, height: 8 }, h("path.edge", { class: look, d: "M0,4H20" })), text),
    ),
  );

/** @param {string} id */
function panel(id) {
  const family = familyOf(id);
  const block = live.blocks.get(id);
  const instances = [...live.blocks.values()].filter(({ ref }) => familyOf(ref) === family);
  function toggle() {
    if (!unfolded.delete(family)) unfolded.add(family);
    redraw();
  }
  const fold = h("button", { type: "button", onclick: toggle }, unfolded.has(family) ? "Fold" : "Unfold");
  const close = h("button.quiet", { type: "button", onclick: deselect, "aria-label": "Clear the selection" }, "×");
  return [
    h("div.title", null, h("h2", null, id), close),
    block && inspectBlock(block, unfolded.has(family) && fold),
    !block && (id === family && instances.length > 0 ? inspectFamily(instances, fold) : empty("It is not in the running configuration.")),
  ];
}

function deselect() {
  setParams({ select: "" });
  focusOn('.node[tabindex="0"]');
}

/** @type {import("../route.js").View} */
export function flowsView(left) {
  const drawGraph = graphDrawer((id) => setParams({ select: id }));
  /** @param {KeyboardEvent} event */
  function onEscape(event) {
    if (event.key === "Escape" && param("select") && !(event.target instanceof Element && event.target.closest("input, dialog"))) deselect();
  }
  addEventListener("keydown", onEscape, { signal: left });
  // The graph is laid out for the room that it has, which is known once it is drawn.
  redraw();
  requestAnimationFrame(() => document.querySelector(".node[aria-pressed=true]")?.scrollIntoView({ block: "center", inline: "center" }));

  return () => {
    const [selected, words, troubled] = [param("select"), param("q"), param("trouble")];
    const graph = graphOf((block) => matches(block, words) && (!troubled || block.tone !== ""), unfolded);
    const room = document.querySelector(".canvas")?.clientWidth ?? 0;
    return [
      h("div.totals", null, [
        gauge("Sent", destinations(), "count"),
        gauge("Processed", owners(), "count"),
        gauge("Failures", owners(), "failures"),
        gauge("Waiting", destinations(), "depth"),
        gauge("Dead letters", [...live.blocks.values()], "dead_letters"),
      ]),
      h(
        "div.split.with-panel",
        null,
        h(
          "div.column",
          null,
          h(
            "div.toolbar",
            null,
            blockFilter(),
            h("span.muted.grow", null, `${plural(destinations().length, "destination")}, ${plural(owners().length, "owner")}`),
            legend(),
          ),
          h(
            "div.canvas",
            null,
            graph.nodes.size > 0
              ? drawGraph(graph, graph.nodes.has(selected) ? selected : familyOf(selected), room)
              : empty(live.blocks.size > 0 ? "Nothing matches." : "The configuration declares no flows."),
          ),
        ),
        h("aside.detail", { key: selected, "aria-label": "Details" }, selected ? panel(selected) : overview()),
      ),
    ];
  };
}
