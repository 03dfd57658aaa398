// Keeps the end of a growing conversation in view, until the reader scrolls up or unfolds something.

import { byId } from "./dom.js";

const NEAR_END_PX = 24;

const scroller = byId("scroller", HTMLElement);
let isPinned = true;
let lastTop = 0;

export function pinToEnd() {
  isPinned = true;
  scroller.scrollTop = scroller.scrollHeight;
}

scroller.addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  isPinned = scrollHeight - scrollTop - clientHeight < NEAR_END_PX || (isPinned && scrollTop >= lastTop);
  lastTop = scrollTop;
});

scroller.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("summary, .step, .earlier")) isPinned = false;
});

new ResizeObserver(() => isPinned && pinToEnd()).observe(byId("thread", HTMLElement));
