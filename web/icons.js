// Line icons, each one path on a 16 by 16 grid.

import { svg } from "./dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";

/** @type {Record<string, string>} */
const PATHS = {
  alert: `${RING}M8 5v3.5M8 11v0`,
  check: "M3 8.5l3.2 3.2L13 4.5",
  chevron: "M6 4l4 4-4 4",
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  cross: "M4 4l8 8M12 4l-8 8",
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  key: "M5 8.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M6.8 9.2L13 3M11 5l2 2",
  memory: "M4 2.5h8v11l-4-3-4 3z",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  plus: "M8 3v10M3 8h10",
  pulse: "M1.5 8h3l2-5 3 10 2-5h3",
  ring: RING,
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  shield: "M8 1.8l5 1.9V8c0 3-2.2 5.2-5 6.2C5.2 13.2 3 11 3 8V3.7z",
  skip: `${RING}M5.5 8h5`,
  spinner: "M8 2a6 6 0 1 1-6 6",
  stop: "M4.5 4.5h7v7h-7z",
  theme: `${RING}v12M8 5.5h5.2M8 8h6M8 10.5h5.2`,
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
};

/** @param {string} name */
export function icon(name) {
  const picture = svg("svg", { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" });
  picture.append(svg("path", { d: PATHS[name] }));
  return picture;
}
