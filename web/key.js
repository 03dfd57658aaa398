// Who is signed in: their key, the form that asks for it, and what the browser keeps for them.
//
// A browser has one user at a time, and a page belongs to one key for its whole life. When either changes, here or in
// another tab, the page is loaded again.

import { byId } from "./dom.js";

/**
 * Two services under different paths of one host share their storage.
 * @param {string} name
 */
const slot = (name) => `errand.${name}:${location.pathname}`;
/** @type {(user: string) => string} the start of every slot that holds something of this user's */
const dataOf = (user) => `${slot("data")}:${user}:`;

/** `USER` is the browser's user in `localStorage`, and the tab's last user in `sessionStorage`. */
const [KEY, USER, REFUSED] = ["key", "user", "refused"].map(slot);
const STORES = [sessionStorage, localStorage];

const storedKey = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
const isSignedOut = (/** @type {string} */ user) => localStorage.getItem(USER) !== user;

/**
 * A short hash that tells users apart. A renewed JWT is the same user, who keeps their drafts.
 * @param {string | null} key
 */
function userOf(key) {
  if (key === null) return "";
  let name = key;
  try {
    const { iss, sub } = JSON.parse(atob(key.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
    if (sub) name = JSON.stringify([iss, sub]);
  } catch {
    // It is an API key.
  }
  return String([...name].reduce((hash, letter) => Math.imul(hash ^ letter.charCodeAt(0), 16777619) >>> 0, 2166136261));
}

/** @param {string | null} key */
function forgetKey(key) {
  for (const store of STORES) if (store.getItem(KEY) === key) store.removeItem(KEY);
}

/** Removes what other users left behind. One whose token expired is still the user, and may come back with a new one. */
function clearOtherUsers() {
  const kept = ["", localStorage.getItem(USER) ?? ""].map(dataOf);
  const isOthers = (/** @type {string} */ name) =>
    name.startsWith(`${slot("data")}:`) && !kept.some((start) => name.startsWith(start));
  for (const store of STORES) for (const name of Object.keys(store).filter(isOthers)) store.removeItem(name);
  if (hasTabUserLeft()) {
    sessionStorage.removeItem(USER);
    history.replaceState(null, "", location.pathname);
  }
  if (user) sessionStorage.setItem(USER, user);
}

function hasTabUserLeft() {
  const last = sessionStorage.getItem(USER);
  return last !== null && isSignedOut(last);
}

function reload() {
  document.body.hidden = true;
  location.reload();
}

while (storedKey() !== null && isSignedOut(userOf(storedKey()))) forgetKey(storedKey());
export const key = storedKey();
const user = userOf(key);
clearOtherUsers();

/**
 * The name under which to store something of the user's. It is removed when they sign out.
 * @param {string} name
 */
export const userSlot = (name) => dataOf(user) + name;

const dialog = byId("sign-in", HTMLDialogElement);
const forgetButton = byId("forget-key", HTMLButtonElement);
const unchecked = byId("key-unchecked", HTMLElement);

function showRefusal() {
  sessionStorage.setItem(REFUSED, "yes");
  reload();
}

/** Called when the service replies 401. The form opens only on a page that holds nothing of the last user's. */
export function askForKey() {
  if (key !== null) {
    forgetKey(key);
    showRefusal();
  } else if (!dialog.open) {
    byId("key-refused", HTMLElement).hidden = !sessionStorage.getItem(REFUSED);
    sessionStorage.removeItem(REFUSED);
    dialog.showModal();
  }
}

// Nothing is stored until the service accepts the key, so a mistyped one signs nobody out.
dialog.addEventListener("submit", async (event) => {
  event.preventDefault();
  const entered = byId("key", HTMLInputElement).value.trim();
  const headers = { Authorization: `Bearer ${entered}` };
  const reply = await fetch("api/conversations?limit=1", { headers, cache: "no-store" }).catch(() => undefined);
  if (reply?.status === 401) return showRefusal();
  byId("key-refused", HTMLElement).hidden = true;
  unchecked.hidden = Boolean(reply?.ok);
  if (!reply?.ok) return;
  localStorage.setItem(USER, userOf(entered));
  (byId("remember-key", HTMLInputElement).checked ? localStorage : sessionStorage).setItem(KEY, entered);
  reload();
});

forgetButton.hidden = key === null;
forgetButton.addEventListener("click", () => {
  localStorage.removeItem(USER);
  for (const store of STORES) store.removeItem(KEY);
  reload();
});

// A page that comes back from the browser's history has missed the storage events.
for (const name of ["storage", "pageshow"]) {
  addEventListener(name, () => {
    if (storedKey() !== key || hasTabUserLeft()) reload();
  });
}
