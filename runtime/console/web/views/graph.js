// The flows as a graph: which nodes there are, and how they are drawn.

import { focusOn, h } from "../dom.js";
import { byName, compact, rate } from "../format.js";
import { arrange } from "../layout.js";
import { live, tones, total } from "../live.js";

/** @import { Block } from "../live.js" */
/** @import { Spot } from "../layout.js" */

/** @typedef {{from: string, to: string, look: "flow" | "arms" | "dead"}} Edge */
/** @typedef {{nodes: Map<string, Block[]>, edges: Edge[]}} Graph A node has one block, or the instances of a for_each. */

/** A for_each with fewer instances than this is never folded. */
const foldFrom = 4;
/** A graph with more nodes than this gives each a single line. */
const roomyUpTo = 40;

/**
 * The for_each that a block is an instance of, or else the block.
 * @param {string} ref
 */
export const familyOf = (ref) => ref.split(".", 2).join(".");

/** @returns {Edge[]} */
const allEdges = () =>
  live.flows.owners
    .flatMap(({ ref, from, targets = [], dead_letter }) => [
      ...(from ? [{ from, to: ref, look: "flow" }] : []),
      ...targets.map((to) => ({ from: ref, to, look: to.startsWith("trigger.") ? "arms" : "flow" })),
      ...(dead_letter ? [{ from: ref, to: dead_letter, look: "dead" }] : []),
    ])
    .map((edge) => /** @type {Edge} */ (edge));

/**
 * The wanted blocks, with those next to them.
 * @param {(block: Block) => boolean} wanted
 * @param {Set<string>} unfolded
 * @returns {Graph}
 */
export function graphOf(wanted, unfolded) {
  const edges = allEdges();
  const hits = new Set([...live.blocks.values()].filter(wanted).map(({ ref }) => ref));
  const shown = new Set([...hits, ...edges.flatMap(({ from, to }) => (hits.has(from) || hits.has(to) ? [from, to] : []))]);
  const blocks = [...live.blocks.values()].filter(({ ref }) => shown.has(ref));
  /** @type {Map<string, number>} */
  const sizes = new Map();
  for (const { ref } of blocks) sizes.set(familyOf(ref), (sizes.get(familyOf(ref)) ?? 0) + 1);
  /** @param {string} ref */
  function nodeOf(ref) {
    const family = familyOf(ref);
    return (sizes.get(family) ?? 0) >= foldFrom && !unfolded.has(family) ? family : ref;
  }

  /** @type {Map<string, Block[]>} */
  const nodes = new Map();
  // Sources come first, so that a flow reads from where its messages enter.
  for (const block of blocks.toSorted((a, b) => Number(b.kind === "source") - Number(a.kind === "source"))) {
    const members = nodes.get(nodeOf(block.ref)) ?? [];
    members.push(block);
    nodes.set(nodeOf(block.ref), members);
  }
  const joined = edges
    .filter(({ from, to }) => [from, to].every((ref) => shown.has(ref) && live.blocks.has(ref)))
    .map(({ from, to, look }) => ({ from: nodeOf(from), to: nodeOf(to), look }))
    .sort((a, b) => byName(a.to, b.to));
  return { nodes, edges: [...new Map(joined.map((edge) => [JSON.stringify(edge), edge])).values()] };
}

/** @param {Block[]} blocks */
export const worstFirst = (blocks) => blocks.toSorted((a, b) => tones.indexOf(b.tone) - tones.indexOf(a.tone));

/** @param {string} id */
const nameOf = (id) => id.slice(id.indexOf(".") + 1);

/**
 * @param {string} id
 * @param {boolean} dense
 */
function boxOf(id, dense) {
  const name = Math.min(240, 28 + 8.4 * nameOf(id).length);
  return dense ? { id, width: name + 110, height: 26 } : { id, width: Math.max(136, name), height: 58 };
}

/**
 * What a node says beside its rate.
 * @param {Block[]} blocks
 */
function remark(blocks) {
  const [worst] = worstFirst(blocks);
  if (worst.destination) return `${compact(total(blocks, "depth"))}${worst.trouble === "full" ? ", full" : " waiting"}`;
  if (worst.trouble.includes("dead")) return `${compact(total(blocks, "dead"))} dead`;
  if (blocks.length > 1 && worst.trouble) return `${blocks.filter(({ trouble }) => trouble === worst.trouble).length} ${worst.trouble}`;
  return worst.trouble || (worst.owner?.state === "finished" ? "finished" : "");
}

/**
 * The nearest spot in the direction of an arrow key.
 * @param {Spot} from
 * @param {Iterable<Spot>} spots
 * @param {number[]} direction
 */
function neighbour(from, spots, [dx, dy]) {
  const ahead = [...spots].flatMap((spot) => {
    const [x, y] = [spot.x - from.x, spot.y - from.y];
    const along = x * dx + y * dy;
    return along > 0 ? [{ spot, distance: along + 3 * Math.abs(x * dy + y * dx) }] : [];
  });
  return ahead.sort((a, b) => a.distance - b.distance)[0]?.spot;
}

/** @type {Record<string, number[]>} */
const directions = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const arrowheads = () =>
  h(
    "defs",
    null,
    ["flow", "busy", "dead"].map((look) =>
      h(
        "marker",
        { id: `arrow-${look}`, class: look, markerUnits: "userSpaceOnUse", markerWidth: 7, markerHeight: 8, refX: 7, refY: 4, orient: "auto" },
        h("path", { d: "M0,0.5L7,4L0,7.5z" }),
      ),
    ),
  );

/**
 * Returns what draws a graph. It is one stop for the Tab key, within which the arrows move.
 * @param {(id: string) => void} select
 */
export function graphDrawer(select) {
  let shape = "";
  let layout = arrange([], [], 0);
  let cursor = "";

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const from = layout.spots.get(cursor);
    if (!from || !directions[event.key]) return;
    event.preventDefault();
    cursor = neighbour(from, layout.spots.values(), directions[event.key])?.id ?? cursor;
    focusOn('.node[tabindex="0"]');
  }

  /** @type {(id: string, blocks: Block[], selected: boolean) => import("../dom.js").Child} */
  const node = (id, blocks, selected) => {
    const { x, y, width, height } = /** @type {Spot} */ (layout.spots.get(id));
    const [{ kind, outline, destination, tone }] = worstFirst(blocks);
    return h(
      "button.node",
      {
        key: id,
        type: "button",
        title: id,
        class: `${destination ? "destination" : "owner"} tone-${tone || "none"}${blocks.length > 1 ? " folded" : ""}`,
        style: { left: `${x}px`, top: `${y - height / 2}px`, width: `${width}px`, height: `${height}px` },
        tabindex: id === cursor ? 0 : -1,
        "aria-pressed": String(selected),
        onfocus: () => {
          cursor = id;
        },
        onclick: () => select(id),
      },
      h("span.kind", null, h("span", null, [outline.type, kind].filter(Boolean).join(" ")), blocks.length > 1 && h("b", null, `× ${blocks.length}`)),
      h("span.name", null, nameOf(id)),
      h("span.figures", null, h("span", null, rate(total(blocks, "rate"))), h("span", { class: tone }, remark(blocks))),
    );
  };

  /** @type {(graph: Graph, selected: string, room: number) => import("../dom.js").Child} */
  return ({ nodes, edges }, selected, room) => {
    const nextShape = JSON.stringify([[...nodes.keys()], edges, room]);
    const dense = nodes.size > roomyUpTo;
    if (nextShape !== shape) {
      const boxes = [...nodes.keys()].map((id) => boxOf(id, dense));
      [shape, layout] = [nextShape, arrange(boxes, edges, room)];
    }
    if (!nodes.has(cursor)) cursor = nodes.has(selected) ? selected : [...nodes.keys()][0];
    const lines = edges.map(({ from, to, look }, i) => {
      const busy = look === "flow" && [from, to].every((id) => total(nodes.get(id) ?? [], "rate") > 0);
      const near = from === selected || to === selected;
      return { d: layout.paths[i], look: busy ? "busy" : look, near, rank: 2 * Number(near) + Number(busy) };
    });
    const { width, height } = layout;
    return h(
      "div.graph",
      {
        class: dense && "dense",
        role: "group",
        "aria-label": "Graph of the flows",
        style: { width: `${width}px`, height: `${height}px` },
        onkeydown,
      },
      h(
        "svg.edges",
        { width, height, "aria-hidden": "true" },
        arrowheads(),
        lines
          .sort((a, b) => a.rank - b.rank)
          .map(({ d, look, near }) =>
            h("path.edge", { d, class: `${look}${near ? " near" : ""}`, "marker-end": `url(#arrow-${look === "arms" ? "flow" : look})` }),
          ),
      ),
      [...nodes].map(([id, blocks]) => node(id, blocks, id === selected)),
    );
  };
}
