// The side sheet, which shows a conversation's memory or the health of the providers.

import { listProviders, readMemory, searchMessages } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { badge, failure } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/** @param {string} text */
const muted = (text) => el("p", { class: "muted" }, text);

/**
 * @param {HTMLElement} place
 * @param {() => Promise<Child[]>} load
 */
async function loadInto(place, load) {
  const content = el("div", { class: "stack" }, muted("Loading…"));
  fill(place, content);
  fill(content, ...(await load().catch((error) => [failure(error, () => loadInto(place, load))])));
}

/** @type {(title: string, load: () => Promise<Child[]>) => void} */
function openSheet(title, load) {
  byId("sheet-title", HTMLElement).textContent = title;
  byId("sheet", HTMLDialogElement).showModal();
  loadInto(byId("sheet-body", HTMLElement), load);
}

/** @param {string} id */
export function showMemory(id) {
  /** @type {(title: string, items: string[]) => Child[]} */
  const section = (title, items) =>
    items.length ? [el("h3", {}, title), el("ul", {}, ...items.map((item) => el("li", { dir: "auto" }, item)))] : [];
  openSheet("Memory", async () => {
    const { summary, facts, open_tasks } = await readMemory(id);
    return [
      el("h3", {}, "Summary"),
      summary
        ? el("p", { dir: "auto" }, summary)
        : muted("None yet. Older messages are summarized as the conversation grows."),
      ...section("Facts", facts),
      ...section("Open tasks", open_tasks),
      el("h3", {}, "Recall"),
      ...searchForm(id),
    ];
  });
}

/** @param {string} id */
function searchForm(id) {
  const label = "Search this conversation";
  const query = el("input", { type: "search", required: "", placeholder: label, "aria-label": label });
  const form = el("form", { role: "search" }, query, el("button", {}, "Search"));
  const results = el("div", { "aria-live": "polite" });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    loadInto(results, async () => {
      const { items } = await searchMessages(id, query.value);
      const hits = items.map(({ role, content, tool_results }) =>
        el(
          "div",
          { class: "card" },
          el("strong", {}, role === "user" ? "You" : "Errand"),
          el("p", { class: "excerpt", dir: "auto" }, content),
          ...tool_results.map(({ call, text }) => el("p", { class: "excerpt muted", dir: "auto" }, `${call}: ${text}`)),
        ),
      );
      return hits.length ? hits : [muted("Nothing matches.")];
    });
  });
  return [form, results];
}

export function showProviders() {
  openSheet("Providers", async () => [
    muted("A run asks them in this order until one answers."),
    ...(await checkProviders()).map(({ name, model, status, detail, retry_in_secs }) =>
      el(
        "div",
        { class: "card" },
        el("header", {}, el("strong", {}, name), badge(status)),
        el("code", { class: "muted" }, model),
        detail && el("p", {}, detail),
        retry_in_secs !== null &&
          muted(retry_in_secs ? `Next try in ${retry_in_secs} s.` : "The next run will try it."),
      ),
    ),
  ]);
}

/** Also sets the dot beside the button that opens the sheet. */
export async function checkProviders() {
  const { items } = await listProviders();
  const unwell = items.filter(({ status }) => status === "failing" || status === "benched").length;
  const fine = items.some(({ status }) => status === "healthy") ? "good" : "idle";
  const dot = byId("health", HTMLElement);
  dot.dataset.tone = unwell === 0 ? fine : unwell < items.length ? "warn" : "bad";
  dot.ariaLabel = `${unwell} of ${items.length} failing`;
  return items;
}
