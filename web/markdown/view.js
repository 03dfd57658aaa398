// Markdown on the page. While text streams in, only its last blocks are parsed and drawn again.

import { el } from "../dom.js";
import { copyButton } from "../widgets.js";
import { parseMarkdown } from "./blocks.js";

/** @import { Branch, Tree } from "./inline.js" */
/** @typedef {{tree: Tree, node: ChildNode, content: Node, children: Drawn[]}} Drawn `node` may frame `content`. */

/** A half-written line can open a block that then turns out to continue the one before it. */
const UNSETTLED_BLOCKS = 2;

export class MarkdownView {
  element = el("div", { class: "prose" });
  text = "";
  /** The text of the blocks that may still change, and their nodes. */
  #tail = "";
  /** @type {Drawn[]} */
  #drawn = [];
  #timer = 0;
  #pauseMs = 0;

  constructor(text = "") {
    this.set(text);
  }

  /** @param {string} text */
  set(text) {
    const isShown = text === this.text;
    if (!isShown) {
      this.text = this.#tail = text;
      this.#drawn = [];
      this.element.replaceChildren();
    }
    if (!isShown || this.#timer) this.#draw();
  }

  /** @param {string} piece */
  append(piece) {
    this.text += piece;
    this.#tail += piece;
    this.#timer ||= setTimeout(() => this.#drawAndPace(), this.#pauseMs);
  }

  /** One huge block is drawn less often, so that drawing takes at most about a fifth of the time. */
  #drawAndPace() {
    const started = performance.now();
    this.#draw();
    // Layout is most of the cost, and reading a size brings it forward.
    this.element.getBoundingClientRect();
    this.#pauseMs = Math.max(30, 4 * (performance.now() - started));
  }

  #draw() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const blocks = parseMarkdown(this.#tail);
    const trees = blocks.map(({ tree }) => tree);
    this.#drawn = redraw(this.element, this.#drawn, trees).slice(-UNSETTLED_BLOCKS);
    const settledLines = blocks.at(-UNSETTLED_BLOCKS)?.line;
    if (settledLines) this.#tail = this.#tail.split("\n").slice(settledLines).join("\n");
  }
}

/**
 * Nodes that are still right stay, so the browser lays out only what is new and a selection survives.
 * @param {Node} parent
 * @param {Drawn[]} before its last children
 * @param {Tree[]} trees what those should now show
 * @returns {Drawn[]}
 */
function redraw(parent, before, trees) {
  for (const { node } of before.slice(trees.length)) node.remove();
  return trees.map((tree, at) => {
    const old = before.at(at);
    if (old && typeof tree === "string" && old.tree === tree) return old;
    if (old && typeof tree !== "string" && isSameElement(old.tree, tree)) {
      return { ...old, tree, children: redraw(old.content, old.children, tree.children) };
    }
    const drawn = draw(tree);
    if (old) old.node.replaceWith(drawn.node);
    else parent.appendChild(drawn.node);
    return drawn;
  });
}

/** @type {(old: Tree, tree: Branch) => boolean} */
function isSameElement(old, { tag, attributes }) {
  return typeof old !== "string" && old.tag === tag && JSON.stringify(old.attributes) === JSON.stringify(attributes);
}

/** @type {(tree: Tree) => Drawn} */
function draw(tree) {
  if (typeof tree === "string") {
    const text = new Text(tree);
    return { tree, node: text, content: text, children: [] };
  }
  const content = el(tree.tag, tree.attributes);
  const children = redraw(content, [], tree.children);
  return { tree, node: framed(content), content, children };
}

/** @param {HTMLElement} element */
function framed(element) {
  if (element instanceof HTMLTableElement) return el("div", { class: "table" }, element);
  if (!(element instanceof HTMLPreElement)) return element;
  const copy = copyButton("Copy the code", () => element.textContent ?? "");
  return el("figure", { class: "code" }, el("figcaption", {}, el("span", {}, element.dataset.language), copy), element);
}
