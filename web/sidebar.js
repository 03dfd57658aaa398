// The list of conversations, grouped by when they were last used.

import { listConversations } from "./api.js";
import { button, byId, el, fill } from "./dom.js";
import { failure } from "./widgets.js";

/** @import { Conversation, Page } from "./types.js" */

const list = byId("conversations", HTMLElement);
const DAY_MS = 86_400_000;

let pagesWanted = 1;
let latestRequest = 0;
let shown = "";

/** @param {string} id */
export const linkTo = (id) => `#${new URLSearchParams({ conversation: id })}`;

export const openId = () => new URLSearchParams(location.hash.slice(1)).get("conversation");

export async function refreshSidebar() {
  const request = ++latestRequest;
  try {
    const page = await readPages();
    // Drawing the same list again would take the keyboard's focus from it.
    if (request === latestRequest && shown !== (shown = JSON.stringify(page))) draw(page);
  } catch (error) {
    if (!shown) fill(list, failure(error, refreshSidebar));
  }
  for (const link of list.querySelectorAll("a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
}

async function readPages() {
  const all = await listConversations("");
  for (let pages = 1; pages < pagesWanted && all.next_cursor; pages++) {
    const { items, next_cursor } = await listConversations(all.next_cursor);
    all.items.push(...items);
    all.next_cursor = next_cursor;
  }
  return all;
}

/** @param {Page<Conversation>} page */
function draw({ items, next_cursor }) {
  const periods = items.map(periodOf);
  const rows = items.flatMap((it, at) => [periods[at] !== periods[at - 1] && el("h2", {}, periods[at]), rowOf(it)]);
  const showMore = () => {
    pagesWanted++;
    refreshSidebar();
  };
  fill(
    list,
    ...rows,
    items.length === 0 && el("p", { class: "muted" }, "Your conversations will appear here."),
    next_cursor && button({ class: "quiet" }, showMore, "Show more"),
  );
}

/** @param {Conversation} conversation */
function rowOf({ conversation_id, title, active_run_id }) {
  const busy =
    active_run_id && el("span", { class: "dot", "data-tone": "busy", role: "img", "aria-label": "In progress" });
  return el("a", { href: linkTo(conversation_id) }, el("span", { dir: "auto" }, title || conversation_id), busy);
}

/** @param {Conversation} conversation */
function periodOf({ updated_at }) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - Date.parse(updated_at)) / DAY_MS);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days <= 7 ? "Past week" : "Earlier";
}
