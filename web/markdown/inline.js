// Emphasis, code and links within a block, in one pass. Raw HTML has no meaning here: it stays text.

/** @typedef {string | Branch} Tree */
/** @typedef {{tag: keyof HTMLElementTagNameMap, attributes: Record<string, string>, children: Tree[]}} Branch */

/** @type {(tag: Branch["tag"], children: Tree[], attributes?: Record<string, string>) => Branch} */
export const branch = (tag, children, attributes = {}) => ({ tag, attributes, children });

/** Bounds both the search for an opening mark and the depth of the tree. */
const MAX_OPEN_MARKS = 12;

const TOKEN =
  /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|<(?:https?|mailto):[^\s<>]+>|\bhttps?:\/\/(?:[^\s<>()[\]`*"]|\([^\s<>()]*\)){1,2000}/g;
const DESTINATION = /\( ?(?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\)){0,4000}))(?: "[^"]*")? ?\)/y;
const WORD = /[\p{L}\p{N}]/u;

/** @param {string} text */
export function parseInline(text) {
  return new Inline(text).parse();
}

class Inline {
  /** @type {Tree[]} */
  #out = [];
  /** @type {{mark: string, place: number}[]} each stands in the output as text until it is closed */
  #open = [];
  /** @type {Map<number, number[]>} where the runs of backticks of each length start, the last first */
  #backticks = new Map();
  #text;
  #at = 0;

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
    for (const { 0: run, index } of [...text.matchAll(/`+/g)].reverse()) {
      const starts = this.#backticks.get(run.length) ?? [];
      starts.push(index);
      this.#backticks.set(run.length, starts);
    }
  }

  parse() {
    for (;;) {
      TOKEN.lastIndex = this.#at;
      const found = TOKEN.exec(this.#text);
      this.#out.push(this.#text.slice(this.#at, found?.index));
      if (!found) return joinText(this.#out);
      const token = found[0];
      this.#at = found.index + token.length;
      if (token[0] === "\\") this.#out.push(token[1]);
      else if (token[0] === "`") this.#code(token);
      else if (token[0] === "<") this.#out.push(link(token.slice(1, -1), []) ?? token);
      else if (token[0] === "h") this.#bareUrl(token);
      else if (token === "]") this.#closeLink();
      else if (token.endsWith("[")) this.#openMark(token);
      else this.#emphasis(token, this.#text[found.index - 1] ?? " ", this.#text[this.#at] ?? " ");
    }
  }

  /** @param {string} ticks */
  #code(ticks) {
    const starts = this.#backticks.get(ticks.length) ?? [];
    let end = starts.pop();
    while (end !== undefined && end < this.#at) end = starts.pop();
    if (end === undefined) return void this.#out.push(ticks);
    this.#out.push(branch("code", [this.#text.slice(this.#at, end).replace(/^ (.+) $/s, "$1")]));
    this.#at = end + ticks.length;
  }

  /** @param {string} token */
  #bareUrl(token) {
    let end = token.length;
    while (".,;:!?'_~".includes(token[end - 1])) end--;
    const url = token.slice(0, end);
    this.#at -= token.length - end;
    this.#out.push(link(url, []) ?? url);
  }

  #closeLink() {
    const opener = this.#open.findLast(({ mark }) => mark.endsWith("["));
    this.#open = this.#open.filter((other) => other !== opener);
    DESTINATION.lastIndex = this.#at;
    const destination = opener && DESTINATION.exec(this.#text);
    if (!opener || !destination) return void this.#out.push("]");
    this.#at += destination[0].length;
    const label = this.#takeAfter(opener.place).flatMap(withoutLinks);
    // Loading a picture would tell its host whatever the model put in the URL.
    if (opener.mark === "![") label.unshift(label.length ? "Image: " : "Image");
    this.#out[opener.place] = link(destination[1] ?? destination[2], label) ?? branch("span", label);
  }

  /**
   * @param {string} run
   * @param {string} before
   * @param {string} after
   */
  #emphasis(run, before, after) {
    const isMark = run[0] === "~" ? run.length === 2 : run.length <= 3;
    // Keeps snake_case and 2*3*4 as they were written.
    const apartOnly = run[0] === "_" || run === "*";
    const mayClose = isMark && /\S/.test(before) && !(apartOnly && WORD.test(after));
    const mayOpen = isMark && /\S/.test(after) && !(apartOnly && (WORD.test(before) || before === ")"));
    while (mayClose && run) {
      const opener = this.#open.findLast(({ mark }) => mark[0] === run[0]);
      if (!opener || (mayOpen && opener.mark.length + run.length === 3)) break;
      const used = Math.min(opener.mark.length, run.length, 2);
      const tag = run[0] === "~" ? "del" : used === 2 ? "strong" : "em";
      this.#out.push(branch(tag, this.#takeAfter(opener.place)));
      this.#out[opener.place] = opener.mark = opener.mark.slice(used);
      if (!opener.mark) this.#open.pop();
      run = run.slice(used);
    }
    if (mayOpen && run) this.#openMark(run);
    else this.#out.push(run);
  }

  /** @param {string} mark */
  #openMark(mark) {
    if (this.#open.length === MAX_OPEN_MARKS) this.#open.shift();
    this.#open.push({ mark, place: this.#out.push(mark) - 1 });
  }

  /** @param {number} place */
  #takeAfter(place) {
    this.#open = this.#open.filter((opener) => opener.place <= place);
    return joinText(this.#out.splice(place + 1));
  }
}

/**
 * Null unless the target is on the web or a mail address.
 * @param {string} target
 * @param {Tree[]} label
 */
function link(target, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(target) || !URL.canParse(target)) return null;
  const { href } = new URL(target);
  return branch("a", label.length ? label : [target], { href, title: href, target: "_blank", rel: "noreferrer" });
}

/** @type {(tree: Tree) => Tree[]} */
function withoutLinks(tree) {
  if (typeof tree === "string") return [tree];
  return tree.tag === "a" ? tree.children : [branch(tree.tag, tree.children.flatMap(withoutLinks))];
}

/** @param {Tree[]} trees */
function joinText(trees) {
  /** @type {Tree[]} */
  const joined = [];
  for (const tree of trees) {
    if (typeof tree === "string" && typeof joined.at(-1) === "string") joined[joined.length - 1] += tree;
    else if (tree) joined.push(tree);
  }
  return joined;
}
