// Starts the console and joins its parts. The address names the open conversation, so a reload comes back to it.

import { cancelRun, eraseConversation } from "./api.js";
import { Composer, showTrouble } from "./composer.js";
import { byId, fill } from "./dom.js";
import { icon } from "./icons.js";
import { pinToEnd } from "./scroll.js";
import { checkProviders, showMemory, showProviders } from "./sheets.js";
import { linkTo, openId, refreshSidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

const sidebar = byId("sidebar", HTMLElement);

/** @type {Thread | undefined} */
let thread;

const composer = new Composer({
  onStarted(run) {
    if (!thread) navigate(linkTo(run.conversation_id));
    thread?.add(run);
    pinToEnd();
  },
  onStop() {
    const turn = thread?.runningTurn;
    if (turn) cancelRun(turn.run.run_id).catch(showTrouble);
  },
});

/** @param {string} hash */
function navigate(hash) {
  history.pushState(null, "", hash);
  openConversation();
}

function openConversation() {
  const id = openId();
  thread?.close();
  thread = id ? new Thread(id, showState) : undefined;
  thread?.refresh();
  fill(byId("thread", HTMLElement), thread?.element);
  composer.open(thread?.id);
  pinToEnd();
  showState();
}

function showState() {
  const conversation = thread?.conversation;
  const title = conversation?.title || conversation?.conversation_id;
  document.title = title ? `${title} · Errand` : "Errand";
  byId("title", HTMLElement).textContent = title ?? (thread ? "" : "New conversation");
  byId("welcome", HTMLElement).hidden = Boolean(thread);
  byId("actions", HTMLElement).hidden = !conversation;
  composer.setRunning(Boolean(thread?.runningTurn));
  refreshSidebar();
  checkProviders().catch(() => byId("health", HTMLElement).removeAttribute("data-tone"));
}

/** @type {Record<string, () => unknown>} */
const CLICKS = {
  "show-providers": showProviders,
  "show-memory": () => thread && showMemory(thread.id),
  erase: () => byId("confirm-erase", HTMLDialogElement).showModal(),
  "erase-for-good": () => thread && eraseConversation(thread.id).then(() => navigate("#"), showTrouble),
};
for (const [id, action] of Object.entries(CLICKS)) byId(id, HTMLElement).addEventListener("click", action);
for (const control of document.querySelectorAll("[data-icon]"))
  control.prepend(icon(control.getAttribute("data-icon") ?? ""));

sidebar.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) sidebar.togglePopover(false);
});
addEventListener("hashchange", openConversation);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || (event.target instanceof Element && event.target.closest("input, textarea"))) return;
  event.preventDefault();
  composer.focus();
});
document.addEventListener("visibilitychange", () => document.hidden || (thread?.refresh() ?? showState()));

openConversation();
composer.loadAgents().catch(showTrouble);
