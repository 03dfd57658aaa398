// Paragraphs, headings, code, quotes, lists and tables. Time grows with the length of the text, whatever it holds.

import { branch, parseInline } from "./inline.js";

/** @import { Branch } from "./inline.js" */
/** @typedef {(lines: string[], start: number, depth: number) => [tree: Branch, end: number]} Reader */

/** Quotes and lists nested deeper than this stay text. */
const MAX_DEPTH = 8;
const MAX_COLUMNS = 64;

const FENCE = /^( *)(`{3,}(?!`)(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) /;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) {1,4}/;
const TASK = /^\[([ xX])\] /;

/** @param {string} line */
const isBlank = (line) => !line.trim();

/** @param {string} line */
const indentOf = (line) => line.search(/[^ ]|$/);

/** @param {string} line */
const isRule = (line) => /^ {0,3}[-*_]/.test(line) && /^(---+|\*\*\*+|___+)$/.test(line.replaceAll(" ", ""));

/**
 * The blocks of `text`, each with the number of its first line.
 * @param {string} text
 */
export function parseMarkdown(text) {
  return parseBlocks(text.split(/\r?\n/), 0);
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function parseBlocks(lines, depth) {
  const blocks = [];
  for (let line = 0; line < lines.length;) {
    if (isBlank(lines[line])) {
      line++;
      continue;
    }
    const [tree, end] = (readerAt(lines, line, depth) ?? paragraph)(lines, line, depth);
    blocks.push({ tree, line });
    line = end;
  }
  return blocks;
}

/** @type {(lines: string[], depth: number) => Branch[]} */
const nested = (lines, depth) => parseBlocks(lines, depth + 1).map(({ tree }) => tree);

/** @type {(lines: string[], at: number, depth: number) => Reader | undefined} */
function readerAt(lines, at, depth) {
  const line = lines[at];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (isRule(line)) return () => [branch("hr", []), at + 1];
  if (depth < MAX_DEPTH && QUOTE.test(line)) return quote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return list;
  if (startsTable(line, lines[at + 1] ?? "")) return table;
}

/**
 * The first line from `start` on that does not belong.
 * @param {string[]} lines
 * @param {number} start
 * @param {(line: string, at: number) => boolean} belongs
 */
function endOf(lines, start, belongs) {
  while (start < lines.length && belongs(lines[start], start)) start++;
  return start;
}

/** @type {Reader} */
function paragraph(lines, start, depth) {
  const end = endOf(lines, start + 1, (line, at) => !isBlank(line) && !readerAt(lines, at, depth));
  return [branch("p", parseInline(lines.slice(start, end).join("\n").trim())), end];
}

/** @type {Reader} */
function heading(lines, start) {
  const [marks, { length: level }] = HEADING.exec(lines[start]) ?? ["", ""];
  // The page has the h1.
  const tag = /** @type {const} */ (["h2", "h3", "h4", "h5"])[level - 1] ?? "h6";
  return [branch(tag, parseInline(lines[start].slice(marks.length).trim())), start + 1];
}

/** @type {Reader} */
function code(lines, start) {
  const [, indent = "", fence = "", language = ""] = FENCE.exec(lines[start]) ?? [];
  const closes = (/** @type {string} */ line) => line.startsWith(fence) && /^(`+|~+)$/.test(line);
  const end = endOf(lines, start + 1, (line) => !closes(line.trim()));
  const body = lines.slice(start + 1, end).map((line) => line.slice(Math.min(indent.length, indentOf(line))));
  return [branch("pre", [branch("code", [body.join("\n")])], { "data-language": language }), end + 1];
}

/** @type {Reader} */
function quote(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [branch("blockquote", nested(inner, depth)), end];
}

/** @type {Reader} */
function list(lines, start, depth) {
  const first = ITEM.exec(lines[start])?.[2];
  const items = [];
  let at = start;
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && !item[2] === !first && !isRule(lines[at]);) {
    const [{ length: width }, { length: indent }] = item;
    // Models often indent by less than the marker's width, or with a tab.
    const end = endOf(lines, at + 1, (line) => isBlank(line) || line[0] === "\t" || indentOf(line) > indent + 1);
    const rest = lines.slice(at + 1, end).map((line) => line.slice(Math.min(width, indentOf(line)) || 1));
    items.push(listItem(lines[at].slice(width), rest, depth));
    at = end;
  }
  return [first ? branch("ol", items, { start: first }) : branch("ul", items), at];
}

/** @type {(first: string, rest: string[], depth: number) => Branch} */
function listItem(first, rest, depth) {
  const task = TASK.exec(first);
  const content = nested([first.replace(TASK, ""), ...rest], depth);
  return branch("li", content, task ? { "data-task": task[1] === " " ? "open" : "done" } : {});
}

/** @param {string} row */
function cellsOf(row) {
  const inner = row.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @type {(head: string, next: string) => boolean} */
function startsTable(head, next) {
  if (!head.includes("|") || !next.includes("|")) return false;
  const rulers = cellsOf(next);
  const fits = rulers.length <= MAX_COLUMNS && rulers.length === cellsOf(head).length;
  return fits && rulers.every((ruler) => /^:?-+:?$/.test(ruler));
}

/** @type {Reader} */
function table(lines, start) {
  const sides = cellsOf(lines[start + 1]).map((it) => (!it.endsWith(":") ? "start" : it[0] === ":" ? "center" : "end"));
  /** @type {(tag: "th" | "td", line: string) => Branch} */
  const row = (tag, line) => {
    const cells = cellsOf(line).slice(0, MAX_COLUMNS);
    return branch(
      "tr",
      cells.map((cell, at) => branch(tag, parseInline(cell), { "data-align": sides[at] ?? "start" })),
    );
  };
  const end = endOf(lines, start + 2, (line) => line.includes("|"));
  const body = lines.slice(start + 2, end).map((line) => row("td", line));
  return [branch("table", [branch("thead", [row("th", lines[start])]), branch("tbody", body)]), end];
}
