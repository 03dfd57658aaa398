// Ignores a press that was aimed at something else: the second half of a double-click, or a click on a button
// that has only just appeared or moved under the pointer.

/** Longer than a double-click, and than the time it takes to notice a change and hold back a click. */
const HOLD_MS = 700;

export class PressGuard {
  isHeld = false;
  #timer = 0;
  #selector;

  /**
   * @param {string} selector the buttons to guard
   * @param {object} options
   * @param {() => boolean} [options.hasMoved] whether they have moved since the page was last drawn
   * @param {boolean} [options.allowsBursts] for a button that must work for someone who keeps pressing it
   */
  constructor(selector, { hasMoved = () => false, allowsBursts = false } = {}) {
    this.#selector = selector;
    const check = (/** @type {MouseEvent} */ event) => {
      if (!(event.target instanceof Element && event.target.closest(selector))) return;
      if (!this.isHeld && (allowsBursts || event.detail < 2) && !hasMoved()) return;
      event.preventDefault();
      event.stopPropagation();
      // A burst of presses would otherwise outlast the hold.
      if (!allowsBursts) this.hold();
    };
    document.addEventListener("click", check, { capture: true });
  }

  /** The buttons take no press for a moment. */
  hold() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#setHeld(false), HOLD_MS);
    this.#setHeld(true);
  }

  /** @param {boolean} isHeld */
  #setHeld(isHeld) {
    this.isHeld = isHeld;
    // `disabled` would drop the keyboard's focus, and hide the presses that prolong the hold.
    for (const button of document.querySelectorAll(this.#selector)) button.ariaDisabled = isHeld ? "true" : null;
  }
}
