// The Markdown parser, which needs no browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { parseMarkdown } from "../../web/markdown/blocks.js";

const parse = (text) => parseMarkdown(text).map(({ tree }) => tree);

/** `tag(children)`, with a link's target after the tag. */
function outline(tree) {
  if (typeof tree === "string") return tree;
  const { href } = tree.attributes;
  return `${tree.tag}${href ? `=${href}` : ""}(${tree.children.map(outline).join("")})`;
}

const CASES = [
  ["**a *b* c** ~~d~~ ***e***", "p(strong(a em(b) c) del(d) em(strong(e)))"],
  ["**a *b*** and *a **b** c*", "p(strong(a em(b)) and em(a strong(b) c))"],
  ["这是**粗体**字", "p(这是strong(粗体)字)"],
  [
    "121*3+4*2, (1+2)*(3+4)*(5), a * b * c, snake_case_name",
    "p(121*3+4*2, (1+2)*(3+4)*(5), a * b * c, snake_case_name)",
  ],
  ["`*a*` ``b`c`` \\*d\\* `open", "p(code(*a*) code(b`c) *d* `open)"],
  ['[a](https://x.test/b_(c) "title") [1] [d]', "p(a=https://x.test/b_(c)(a) [1] [d])"],
  [
    "(see https://x.test/a_b.) <mailto:a@x.test>",
    "p((see a=https://x.test/a_b(https://x.test/a_b).) a=mailto:a@x.test(mailto:a@x.test))",
  ],
  ["[https://a.test](https://b.test)", "p(a=https://b.test/(https://a.test))"],
  [
    "![plot](https://x.test/p.png) [a](javascript:alert(1)) [b](//x.test)",
    "p(a=https://x.test/p.png(Image: plot) span(a) span(b))",
  ],
  ["# Title\r\ntext\r\n- a\r\n- b", "h2(Title) p(text) ul(li(p(a))li(p(b)))"],
  ["1. a\n  - b\n\t- c\n\n2. d\n\nafter", "ol(li(p(a)ul(li(p(b))li(p(c))))li(p(d))) p(after)"],
  ["````md\n```\n# a\n```\n````\n```\nopen", "pre(code(```\n# a\n```)) pre(code(open))"],
  ["> a\n> > b\n\n* * *", "blockquote(p(a)blockquote(p(b))) hr()"],
  ["a | b\n-|-:\n`x\\|y` | 2\n\na | b", "table(thead(tr(th(a)th(b)))tbody(tr(td(code(x|y))td(2)))) p(a | b)"],
];

for (const [text, expected] of CASES) {
  test(`reads ${JSON.stringify(text)}`, () => assert.equal(parse(text).map(outline).join(" "), expected));
}

const PIECES = [
  "*",
  "**a ",
  "*a ",
  "*a* ",
  " a*",
  "_",
  "~~",
  "`",
  "` ``",
  "[",
  "![",
  "]",
  "[a](",
  '[a](b "',
  "(",
  ")",
  "<",
  "<http:",
  "http://",
  "http://a(",
  "javascript:",
  "> ",
  ">",
  "- ",
  "1. ",
  "#",
  " ",
  "\t",
  "|",
  "-|",
  "a|b\n",
  "\n",
  "\\",
  "```\n",
  "[a](http://a)",
];

function assertTame(tree, depth = 0) {
  if (typeof tree === "string") return;
  assert.ok(depth < 64);
  if (tree.tag === "a") assert.match(tree.attributes.href, /^(https?|mailto):/);
  for (const child of tree.children) assertTame(child, depth + 1);
}

test("any mixture of marks gives a shallow tree with only safe links", () => {
  let seed = 1;
  const piece = () => PIECES[(seed = (seed * 48271) % 2147483647) % PIECES.length];
  for (let round = 0; round < 5000; round++) {
    for (const tree of parse(Array.from({ length: 40 }, piece).join(""))) assertTame(tree);
  }
});

// At this size a parser that takes quadratic time does not end, and one that recurses runs out of stack.
test("half a megabyte of any one mark is read to its end", () => {
  for (const piece of PIECES) {
    const run = piece.repeat(500_000 / piece.length);
    for (const tree of parse(`${run}x${" a*".repeat(1000)}`)) assertTame(tree);
  }
});
