// Places a directed graph from left to right. Each connected part is laid out in
// columns, and the parts are set in rows like words.

/** @typedef {{id: string, width: number, height: number}} Box */
/** @typedef {{from: string, to: string}} Link */

/**
 * A box or, with no height, the place at which links pass through a column.
 * @typedef {object} Spot
 * @property {string} id
 * @property {number} width
 * @property {number} height
 * @property {number} column
 * @property {number} x
 * @property {number} y That of its middle.
 * @property {Set<Spot>} next
 */

const [gapX, gapY, gapParts, margin] = [34, 8, 24, 16];
/** How far below the middle a link that goes back runs, to be clear of the one that goes forth. */
const backDrop = 9;

/**
 * @param {Box[]} boxes Those that come first get the upper places.
 * @param {Link[]} links
 * @param {number} room The width to fill.
 * @returns {{spots: Map<string, Spot>, paths: string[], width: number, height: number}} A path for each link.
 */
export function arrange(boxes, links, room) {
  /** @type {Map<string, Spot>} */
  const spots = new Map(boxes.map((box) => [box.id, { ...box, column: 0, x: 0, y: NaN, next: new Set() }]));
  const ends = links.map(({ from, to }) => /** @type {[Spot, Spot]} */ ([spots.get(from), spots.get(to)]));
  const parts = partsOf([...spots.values()], ends);
  assignColumns([...spots.values()], ends);
  const routes = route(ends);

  /** @type {Area[]} */
  const taken = [];
  for (const part of parts) {
    const { placed, width, height } = place(part);
    const area = findRoom(taken, width, height, room);
    for (const spot of placed) [spot.x, spot.y] = [spot.x + area.left, spot.y + area.top];
    taken.push(area);
  }
  const lanes = lanesOf(routes);
  return {
    spots,
    paths: routes.map((way) => pathThrough(way, lanes)),
    width: Math.max(0, ...taken.map(({ right }) => right)) + margin,
    height: Math.max(0, ...taken.map(({ bottom }) => bottom)) + margin,
  };
}

/** @typedef {{left: number, top: number, right: number, bottom: number}} Area */

/**
 * The highest free place that is not above the last one taken.
 * @param {Area[]} taken
 * @param {number} width
 * @param {number} height
 * @param {number} room
 * @returns {Area}
 */
function findRoom(taken, width, height, room) {
  for (let top = taken.at(-1)?.top ?? margin; ; ) {
    const beside = taken.filter(({ bottom }) => bottom + gapParts > top);
    const left = Math.max(margin, ...beside.map(({ right }) => right + gapParts));
    if (beside.length === 0 || left + width + margin <= room) return { left, top, right: left + width, bottom: top + height };
    top = Math.min(...beside.map(({ bottom }) => bottom + gapParts));
  }
}

/**
 * The spot whose trunk a step runs along: the one that fans out, or else the one that it joins.
 * @param {Spot} from
 * @param {Spot} to
 */
const hubOf = (from, to) => (from.next.size > 1 ? from : to);

/**
 * Moves the trunks between two columns apart, so that links of different fans do not seem to join.
 * @param {Spot[][]} routes
 */
function lanesOf(routes) {
  /** @type {Map<number, Spot[]>} The hubs, by the left of the gap. */
  const lanes = new Map();
  for (const way of routes) {
    for (let i = 1; i < way.length; i++) {
      const [from, to] = [way[i - 1], way[i]];
      const hubs = lanes.get(Math.min(from.x, to.x)) ?? [];
      if (from.y !== to.y && !hubs.includes(hubOf(from, to))) hubs.push(hubOf(from, to));
      lanes.set(Math.min(from.x, to.x), hubs);
    }
  }
  return lanes;
}

/**
 * @param {Spot[]} spots
 * @param {[Spot, Spot][]} ends
 * @returns {Spot[][]} The largest first.
 */
function partsOf(spots, ends) {
  const near = new Map(spots.map((spot) => [spot, /** @type {Spot[]} */ ([])]));
  for (const [from, to] of ends) {
    near.get(from)?.push(to);
    near.get(to)?.push(from);
  }
  /** @type {Map<Spot, Spot[]>} */
  const partOf = new Map();
  for (const first of spots) {
    if (!partOf.has(first)) {
      const found = new Set([first]);
      for (const spot of found) for (const other of near.get(spot) ?? []) found.add(other);
      /** @type {Spot[]} */
      const part = [];
      for (const spot of found) partOf.set(spot, part);
    }
    partOf.get(first)?.push(first);
  }
  return [...new Set(partOf.values())].sort((a, b) => b.length - a.length);
}

/**
 * Puts each spot to the right of all that lead to it, but for the links that close a cycle.
 * @param {Spot[]} spots
 * @param {[Spot, Spot][]} ends
 */
function assignColumns(spots, ends) {
  for (const [from, to] of ends) from.next.add(to);
  const reached = new Set(ends.map(([, to]) => to));
  /** @type {Set<Spot>} */
  const seen = new Set();
  /** @type {Set<Spot>} */
  const done = new Set();
  /** @param {Spot} spot */
  function visit(spot) {
    if (seen.has(spot)) return;
    seen.add(spot);
    for (const next of spot.next) {
      if (seen.has(next) && !done.has(next)) spot.next.delete(next);
      else visit(next);
    }
    done.add(spot);
  }
  const roots = spots.filter((spot) => !reached.has(spot));
  for (const spot of [...roots, ...spots]) visit(spot);
  for (const spot of [...done].reverse()) for (const next of spot.next) next.column = Math.max(next.column, spot.column + 1);
  for (const root of roots) if (root.next.size) root.column = Math.min(...[...root.next].map((next) => next.column)) - 1;
  for (const spot of spots) spot.next.clear();
}

/**
 * Returns the spots that each link goes through, and joins them by `next`. Links to one box share their way.
 * @param {[Spot, Spot][]} ends
 */
function route(ends) {
  /** @type {Map<string, Spot>} */
  const passes = new Map();
  return ends.map(([from, to]) => {
    const back = from.column > to.column;
    const [left, right] = back ? [to, from] : [from, to];
    const way = [left];
    for (let column = left.column + 1; column < right.column; column++) {
      const id = `${column} ${to.id}`;
      const pass = passes.get(id) ?? { id, width: 0, height: 0, column, x: 0, y: NaN, next: new Set() };
      passes.set(id, pass);
      way.push(pass);
    }
    way.push(right);
    if (left !== right) for (let i = 1; i < way.length; i++) way[i - 1].next.add(way[i]);
    return back ? way.reverse() : way;
  });
}

/**
 * Sets each spot level with the first that follows it, as high as there is room.
 * @param {Spot[]} part
 */
function place(part) {
  /** @type {Spot[]} */
  const placed = [];
  /** @type {number[]} */
  const free = [];
  /** @type {number[]} */
  const widths = [];
  /** @type {(spot: Spot, highest: number) => number} */
  const put = (spot, highest) => {
    spot.y = Math.max(highest, (free[spot.column] ?? 0) + spot.height / 2);
    let first = true;
    for (const next of spot.next) {
      if (!Number.isNaN(next.y)) continue;
      const y = put(next, spot.y);
      if (first) spot.y = y;
      first = false;
    }
    free[spot.column] = spot.y + spot.height / 2 + gapY;
    widths[spot.column] = Math.max(widths[spot.column] ?? 0, spot.width);
    placed.push(spot);
    return spot.y;
  };
  for (const spot of part.toSorted((a, b) => a.column - b.column)) if (Number.isNaN(spot.y)) put(spot, 0);

  const lefts = [0];
  for (const width of widths) lefts.push(lefts[lefts.length - 1] + width + gapX);
  for (const spot of placed) [spot.x, spot.width] = [lefts[spot.column], widths[spot.column]];
  return { placed, width: lefts[widths.length] - gapX, height: Math.max(...free) - gapY };
}

/**
 * @param {Spot[]} way
 * @param {Map<number, Spot[]>} lanes
 */
function pathThrough(way, lanes) {
  const [from, to] = [way[0], way[way.length - 1]];
  if (from === to) return `M${from.x + from.width},${from.y - backDrop}c24,0 24,${2 * backDrop} 0,${2 * backDrop}`;
  const back = from.column > to.column;
  /** @type {(spot: Spot, leaving: boolean) => number[]} */
  const side = (spot, leaving) => [spot.x + (leaving === back ? 0 : spot.width), spot.y + (back && spot.height ? backDrop : 0)];
  let path = `M${side(from, true)}`;
  for (let i = 1; i < way.length; i++) {
    const [[x1, y1], [x2, y2]] = [side(way[i - 1], true), side(way[i], false)];
    // A step with round corners, so that the links of a fan share one trunk.
    const lane = Math.max(0, lanes.get(Math.min(way[i - 1].x, way[i].x))?.indexOf(hubOf(way[i - 1], way[i])) ?? 0);
    const [middle, radius] = [Math.min(x1, x2) + [12, 22, 7, 17][lane % 4], Math.min(5, Math.abs(y2 - y1) / 2)];
    const [dx, dy] = [back ? -radius : radius, Math.sign(y2 - y1) * radius];
    path += `L${x1},${y1}H${middle - dx}q${dx},0 ${dx},${dy}V${y2 - dy}q0,${dy} ${dx},${dy}H${x2}`;
  }
  return path;
}
