// Where the reader is in the transcript, and how to put them somewhere else.

import { focusRow } from "../keyboard.js";

// A reader this close to the bottom counts as following the end.
const NEAR_END_PX = 40;
// An entry that shows less than this at the top has been scrolled past.
const SLIVER_PX = 12;

export const scroller = document.getElementById("transcript");
export const list = () => scroller.firstElementChild;
export const entries = (filter = "") => [...list().querySelectorAll(`:scope > .entry${filter}`)];
export const positionOf = (element) => Number(element.dataset.position);

/** The placeholder for a list's "earlier" or "later" items, or null if they are all loaded. */
export const more = (side, items = list()) => items.querySelector(`:scope > [data-more="${side}"]`);

export function isAtEnd() {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  return !more("later") && below < NEAR_END_PX;
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

/** The entry in focus if it is on the screen, else the first one that is. */
export function currentEntry() {
  const { top, bottom } = scroller.getBoundingClientRect();
  const onScreen = entries().filter((entry) => {
    const box = entry.getBoundingClientRect();
    return box.bottom > top + SLIVER_PX && box.top < bottom;
  });
  return onScreen.find((entry) => entry.contains(document.activeElement)) ?? onScreen[0];
}

/** Scrolls an entry to the top and marks it. */
export function reveal(entry, { open = false, focus = true } = {}) {
  for (const marked of entries(".revealed")) marked.classList.remove("revealed");
  entry.classList.add("revealed");
  if (open && entry.matches("details")) entry.open = true;
  if (focus) focusRow(entry.querySelector(":scope > summary") ?? entry);
  scrollToTop(entry);
}

export function scrollToTop(entry) {
  scroller.scrollTop += entry.getBoundingClientRect().top - scroller.getBoundingClientRect().top - 10;
}

/** A narrow screen shows one pane at a time. */
export function showPane(name) {
  document.getElementById("panes").dataset.showing = name;
  for (const button of document.querySelectorAll("[data-pane]")) {
    button.ariaCurrent = button.dataset.pane === name ? "true" : null;
  }
}
