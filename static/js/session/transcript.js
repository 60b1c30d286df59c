// Where the reader is in the transcript, and how to put them somewhere else.

import { focusRow } from "../keyboard.js";
import { activate } from "./parts.js";

const NEAR_END = 40;

export const scroller = document.getElementById("transcript");
export const list = () => scroller.firstElementChild;
export const entries = (filter = "") => [...list().querySelectorAll(`:scope > .entry${filter}`)];
export const edge = (side) => list().querySelector(`:scope > [data-more="${side}"]`);
export const positionOf = (element) => Number(element.dataset.position);

export function isAtEnd() {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  return !edge("later") && below < NEAR_END;
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

/** The entry in focus if it is on the screen, else the first one that is. */
export function currentEntry() {
  const { top, bottom } = scroller.getBoundingClientRect();
  const onScreen = entries().filter((entry) => {
    const box = entry.getBoundingClientRect();
    return box.bottom > top + 12 && box.top < bottom;
  });
  return onScreen.find((entry) => entry.contains(document.activeElement)) ?? onScreen[0];
}

export function reveal(entry, { open = false, focus = true } = {}) {
  for (const marked of entries(".revealed")) marked.classList.remove("revealed");
  entry.classList.add("revealed");
  if (open && entry.matches("details")) entry.open = true;
  if (focus) focusRow(entry.querySelector(":scope > summary") ?? entry);
  scroller.scrollTop += entry.getBoundingClientRect().top - scroller.getBoundingClientRect().top - 10;
}

// What the server last sent for each region. A form's token differs every time, so it is left out.
const served = new Map();
const markupOf = (region) => region.innerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");

/** Puts the named regions of a fetched page in the place of this page's. */
export function swapRegions(page, ids, { always = false } = {}) {
  for (const id of ids) {
    const [region, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (!always && (served.get(id) ?? markupOf(region)) === markupOf(fresh)) continue;
    served.set(id, markupOf(fresh));
    const key = region.contains(document.activeElement) && document.activeElement.dataset.key;
    region.replaceChildren(...fresh.childNodes);
    activate(region);
    if (key) region.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
  }
}

export function showPane(name) {
  document.getElementById("panes").dataset.showing = name;
  for (const button of document.querySelectorAll("[data-pane]")) {
    button.ariaCurrent = button.dataset.pane === name ? "true" : null;
  }
}
