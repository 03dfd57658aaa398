// Who is signed in: their key, the form that asks for it, and what the browser keeps for them.
//
// A page belongs to one key for its whole life. When the key changes, here or in another tab, the page is loaded again.

import { byId } from "./dom.js";

/**
 * Two services under different paths of one host share their storage.
 * @param {string} name
 */
const slot = (name) => `errand.${name}:${location.pathname}`;
/** @type {(user: string) => string} the start of every slot that holds something of this user's */
const dataOf = (user) => `${slot("data")}:${user}:`;
/** @type {(user: string) => string} a mark in `localStorage` that tells every tab, even one that is asleep */
const signedOut = (user) => `${slot("signed-out")}:${user}`;

const [KEY, LAST_USER, REFUSED] = ["key", "user", "refused"].map(slot);
const STORES = [sessionStorage, localStorage];

const storedKey = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
const isSignedOut = (/** @type {string} */ user) => localStorage.getItem(signedOut(user)) !== null;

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

/** Removes what the tab's last user left behind, unless they may yet come back with a new token. */
function clearLastUser() {
  const last = sessionStorage.getItem(LAST_USER);
  if (last && (isSignedOut(last) || (user && user !== last))) {
    for (const store of STORES) {
      for (const name of Object.keys(store)) if (name.startsWith(dataOf(last))) store.removeItem(name);
    }
    sessionStorage.removeItem(LAST_USER);
    history.replaceState(null, "", location.pathname);
  }
  if (user) sessionStorage.setItem(LAST_USER, user);
}

function reload() {
  document.body.hidden = true;
  location.reload();
}

while (storedKey() !== null && isSignedOut(userOf(storedKey()))) forgetKey(storedKey());
export const key = storedKey();
const user = userOf(key);
clearLastUser();

/**
 * The name under which to store something of the user's. It is removed when they sign out.
 * @param {string} name
 */
export const userSlot = (name) => dataOf(user) + name;

const dialog = byId("sign-in", HTMLDialogElement);
const forgetButton = byId("forget-key", HTMLButtonElement);

/** Called when the service replies 401. The form opens only on a page that holds nothing of the last user's. */
export function askForKey() {
  if (key !== null) {
    forgetKey(key);
    sessionStorage.setItem(REFUSED, "yes");
    reload();
  } else if (!dialog.open) {
    byId("key-refused", HTMLElement).hidden = !sessionStorage.getItem(REFUSED);
    sessionStorage.removeItem(REFUSED);
    dialog.showModal();
  }
}

dialog.addEventListener("submit", () => {
  const entered = byId("key", HTMLInputElement).value.trim();
  const last = sessionStorage.getItem(LAST_USER);
  if (last && last !== userOf(entered)) localStorage.setItem(signedOut(last), "");
  localStorage.removeItem(signedOut(userOf(entered)));
  (byId("remember-key", HTMLInputElement).checked ? localStorage : sessionStorage).setItem(KEY, entered);
  reload();
});

forgetButton.hidden = key === null;
forgetButton.addEventListener("click", () => {
  localStorage.setItem(signedOut(user), "");
  for (const store of STORES) store.removeItem(KEY);
  reload();
});

// A page that comes back from the browser's history has missed the storage events.
for (const name of ["storage", "pageshow"]) {
  addEventListener(name, () => {
    if (storedKey() !== key || isSignedOut(sessionStorage.getItem(LAST_USER) ?? user)) reload();
  });
}
