// The caller's key: where it is kept, and the form that asks for it.

import { byId } from "./dom.js";

// Two services under different paths of one host share their storage.
const SLOT = `errand.key:${location.pathname}`;

const dialog = byId("sign-in", HTMLDialogElement);
const field = byId("key", HTMLInputElement);
const forgetButton = byId("forget-key", HTMLButtonElement);

export const currentKey = () => sessionStorage.getItem(SLOT) ?? localStorage.getItem(SLOT);

function forget() {
  sessionStorage.removeItem(SLOT);
  localStorage.removeItem(SLOT);
}

/** Opens the form. A new key may be another owner's, so the page then starts afresh. */
export function askForKey() {
  if (dialog.open) return;
  byId("key-refused", HTMLElement).hidden = !currentKey();
  forget();
  dialog.showModal();
}

dialog.addEventListener("submit", () => {
  const storage = byId("remember-key", HTMLInputElement).checked ? localStorage : sessionStorage;
  storage.setItem(SLOT, field.value.trim());
  location.reload();
});

forgetButton.hidden = !currentKey();
forgetButton.addEventListener("click", () => {
  forget();
  sessionStorage.clear();
  location.replace(location.pathname);
});
