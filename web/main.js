// Starts the console and joins its parts. The address names the open conversation, so a reload comes back to it.

import { eraseConversation } from "./api.js";
import { Composer, showTrouble } from "./composer.js";
import { byId, fill } from "./dom.js";
import { Draft } from "./draft.js";
import { icon } from "./icons.js";
import { closeOverlays } from "./overlays.js";
import { pinToEnd } from "./scroll.js";
import { checkProviders, showMemory, showProviders } from "./sheets.js";
import { linkTo, openId, refreshSidebar } from "./sidebar.js";
import { Thread, markAsOwn } from "./thread.js";

/** @type {Thread | undefined} */
let thread;

const composer = new Composer((run, isOpen) => {
  markAsOwn(run);
  if (!isOpen) return void refreshSidebar();
  if (!thread) return navigate(linkTo(run.conversation_id));
  composer.setRunning(thread.running);
  thread.refresh();
  pinToEnd();
});

/** @param {string} hash */
function navigate(hash) {
  history.pushState(null, "", hash);
  openConversation();
}

function openConversation() {
  const id = openId();
  closeOverlays();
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
  composer.setRunning(thread?.running);
  refreshSidebar();
  checkProviders().catch(() => byId("health", HTMLElement).removeAttribute("data-tone"));
}

function askToErase() {
  if (!thread?.conversation) return;
  const { conversation_id: id, title } = thread.conversation;
  const erase = async () => {
    await eraseConversation(id);
    new Draft(id).discard();
    if (thread?.id === id) navigate("#");
    else refreshSidebar();
  };
  byId("erase-name", HTMLElement).textContent = title || id;
  byId("erase-for-good", HTMLElement).onclick = () => erase().catch(showTrouble);
  byId("confirm-erase", HTMLDialogElement).showModal();
}

/** @type {Record<string, () => unknown>} */
const CLICKS = {
  "show-providers": showProviders,
  "show-memory": () => thread && showMemory(thread.id),
  erase: askToErase,
};
for (const [id, action] of Object.entries(CLICKS)) byId(id, HTMLElement).addEventListener("click", action);
for (const control of document.querySelectorAll("[data-icon]"))
  control.prepend(icon(control.getAttribute("data-icon") ?? ""));

addEventListener("hashchange", openConversation);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || (event.target instanceof Element && event.target.closest("input, textarea"))) return;
  event.preventDefault();
  composer.focus();
});
document.addEventListener("visibilitychange", () => document.hidden || (thread?.refresh() ?? showState()));

openConversation();
