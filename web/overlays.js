// Closing the drawer and the side sheet. A browser's own light dismiss closes them before the click of a tap is
// aimed, so that the click lands on whatever was beneath. Here the click itself closes them.

import { byId } from "./dom.js";

const drawer = byId("sidebar", HTMLElement);
const sheet = byId("sheet", HTMLDialogElement);
const menuButton = byId("menu", HTMLElement);

function closeDrawer() {
  if (!drawer.matches(":popover-open")) return;
  drawer.hidePopover();
  menuButton.focus();
}

/** What they show or ask belongs to the conversation that was open. */
export function closeOverlays() {
  for (const dialog of [sheet, byId("confirm-erase", HTMLDialogElement)]) dialog.close();
  closeDrawer();
}

drawer.addEventListener("beforetoggle", ({ newState }) => (byId("main", HTMLElement).inert = newState === "open"));
drawer.addEventListener("click", ({ target }) => target instanceof Element && target.closest("a") && closeDrawer());
byId("scrim", HTMLElement).addEventListener("click", closeDrawer);
addEventListener("keydown", ({ key }) => key === "Escape" && !sheet.open && closeDrawer());
matchMedia("(width < 48rem)").addEventListener("change", closeDrawer);

// A selection that is dragged out of the sheet also ends in a click, so the press has to begin outside.
let isPressOutside = false;
sheet.addEventListener("pointerdown", ({ clientX }) => (isPressOutside = clientX < sheet.offsetLeft));
sheet.addEventListener("click", ({ target }) => isPressOutside && target === sheet && sheet.close());
