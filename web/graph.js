// Lays out steps in layers by what they depend on, and draws the lines between them.

import { el, svg } from "./dom.js";

/** @typedef {{id: number, depends_on: number[], node: HTMLElement}} Vertex */

/** Layers run left to right if each can have this many pixels, and downwards if not. */
const LAYER_WIDTH = 170;

export class Graph {
  #lines = svg("svg", { class: "lines", "aria-hidden": "true" });
  #canvas = el("div", { class: "canvas" }, this.#lines);
  element = el("div", { class: "graph" }, this.#canvas);
  /** @type {{to: number, stops: HTMLElement[], path: SVGElement}[]} */
  #edges = [];

  /** @param {Vertex[]} vertices without a cycle, which the service has checked */
  constructor(vertices) {
    const layers = inLayers(vertices);
    const rows = layers.map((layer) => el("div", { class: "layer" }, ...layer.map(({ node }) => node)));
    this.#canvas.append(...rows);
    layers.forEach((layer, depth) => {
      layer.forEach((from, place) =>
        this.#connect(from, layers.slice(depth + 1), rows.slice(depth + 1), place < layer.length / 2),
      );
    });
    const layOut = () => {
      const across = this.element.clientWidth >= layers.length * LAYER_WIDTH;
      this.#canvas.dataset.flow = layers.length === 1 ? "flat" : across ? "across" : "down";
      for (const { stops, path } of this.#edges) path.setAttribute("d", route(stops, across));
    };
    // Laying out changes the size, which an observer may not do within its own frame.
    const observer = new ResizeObserver(() => requestAnimationFrame(layOut));
    observer.observe(this.element);
    for (const { node } of vertices) observer.observe(node);
  }

  /**
   * Colours the lines that lead to a step.
   * @param {number} id
   * @param {string} status
   */
  markLinesTo(id, status) {
    for (const { to, path } of this.#edges) if (to === id) path.dataset.status = status;
  }

  /**
   * A line gets a lane in each layer that it crosses, since behind a step it would seem to end there.
   * @param {Vertex} from
   * @param {Vertex[][]} later the layers after its own
   * @param {HTMLElement[]} rows their elements
   * @param {boolean} isInFirstHalf
   */
  #connect(from, later, rows, isInFirstHalf) {
    const follows = (/** @type {Vertex} */ to) => to.depends_on.includes(from.id);
    const last = later.findLastIndex((layer) => layer.some(follows));
    const stops = [from.node];
    for (let depth = 0; depth <= last; depth++) {
      for (const { id, node } of later[depth].filter(follows)) {
        this.#edges.push({ to: id, stops: [...stops, node], path: this.#lines.appendChild(svg("path", {})) });
      }
      if (depth === last) return;
      const lane = el("div");
      rows[depth][isInFirstHalf ? "prepend" : "append"](lane);
      stops.push(lane);
    }
  }
}

/** @param {Vertex[]} vertices */
function inLayers(vertices) {
  const layers = [];
  for (let rest = vertices; rest.length > 0;) {
    const waiting = new Set(rest.map(({ id }) => id));
    const layer = rest.filter(({ depends_on }) => !depends_on.some((id) => waiting.has(id)));
    layers.push(layer);
    rest = rest.filter((vertex) => !layer.includes(vertex));
  }
  return layers;
}

/**
 * Curves from each stop to the next, and runs straight through those in between.
 * @param {HTMLElement[]} stops
 * @param {boolean} across
 */
function route(stops, across) {
  /** @type {(node: HTMLElement, along: 0 | 1) => number[]} */
  const port = (node, along) => [
    node.offsetLeft + node.offsetWidth * (across ? along : 0.5),
    node.offsetTop + node.offsetHeight * (across ? 0.5 : along),
  ];
  const curves = stops.slice(1).map((to, at) => {
    const [[x1, y1], [x2, y2]] = [port(stops[at], 1), port(to, 0)];
    const [midX, midY] = [(x1 + x2) / 2, (y1 + y2) / 2];
    return `${x1} ${y1}C${across ? `${midX} ${y1} ${midX} ${y2}` : `${x1} ${midY} ${x2} ${midY}`} ${x2} ${y2}`;
  });
  return `M${curves.join("L")}`;
}
