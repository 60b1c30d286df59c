// Moves within the session without loading the page again. Every place keeps its own address.

import { toast } from "../feedback.js";
import { activate, addressOf, fetchPart, parse } from "./parts.js";
import * as transcript from "./transcript.js";

const { scroller, list, entries, positionOf, currentEntry } = transcript;
const outline = document.getElementById("outline");
let latestVisit = 0;
let shownAddress = location.pathname + location.search;

function remember(url) {
  if (url !== location.href) history.pushState(null, "", url);
  shownAddress = location.pathname + location.search;
}

export async function visit(url, { focus = true, isNew = true } = {}) {
  const number = ++latestVisit;
  scroller.ariaBusy = "true";
  try {
    const answer = await fetchPart(url);
    if (!answer || number !== latestVisit) return Boolean(answer);
    const page = parse(answer.html);
    if (isNew) remember(answer.url);
    const listed = new Set([...outline.querySelectorAll("a")].map((link) => link.href));
    const links = [...page.querySelectorAll("#outline a")];
    const keepsOutline = links.length && links.every((link) => listed.has(addressOf(link)));
    transcript.showPane("transcript");
    transcript.swapRegions(page, ["heading", "chart", "toolbar", "breakdown", "history", "about"]);
    if (!keepsOutline) transcript.swapRegions(page, ["outline"], { always: true });
    scroller.replaceChildren(page.querySelector("#transcript > .entries"));
    arrive({ focus });
  } catch (error) {
    toast(error.message, "error");
  } finally {
    if (number === latestVisit) scroller.ariaBusy = null;
  }
  return true;
}

export function arrive({ focus = true } = {}) {
  const [target] = entries("[data-target]");
  const asked = new URLSearchParams(location.search);
  const isLinked = location.pathname.includes("/messages/") || asked.has("compaction");
  if (target) transcript.reveal(target, { open: isLinked, focus });
  else if ("atEnd" in list().dataset) transcript.scrollToEnd();
  else scroller.scrollTop = 0;
  if (!target && focus) scroller.focus({ preventScroll: true });
  markTurn();
  activate(scroller);
  if (isLinked) target?.querySelector(":scope > .said > [data-open]")?.click();
}

/** Marks the turn being read in the outline. */
export function markTurn() {
  const entry = transcript.isAtEnd() && scroller.scrollTop ? entries().at(-1) : currentEntry();
  const chosen = currentEntry()?.contains(document.activeElement) ? currentEntry() : entry;
  if (!chosen) return;
  const turns = [...outline.querySelectorAll("[data-position]")];
  const turn = turns.findLast((link) => positionOf(link) <= positionOf(chosen));
  if (!turn || turn.ariaCurrent) return;
  for (const link of turns) link.ariaCurrent = link === turn ? "true" : null;
  const [box, frame] = [turn.getBoundingClientRect(), outline.getBoundingClientRect()];
  if (box.top < frame.top || box.bottom > frame.bottom) {
    outline.scrollTop += box.top - frame.top - frame.height / 2;
  }
}

async function jump(kind, step) {
  const all = entries();
  const from = currentEntry() ?? all.at(-1);
  if (!from) return;
  const place = all.indexOf(from);
  const onward = step > 0 ? all.slice(place + 1) : all.slice(0, place).reverse();
  const loaded = onward.find((entry) => kind in entry.dataset);
  if (loaded) return transcript.reveal(loaded);
  const bound = step > 0 ? `start=${positionOf(from) + 1}` : `end=${positionOf(from)}`;
  const { jump: url, query } = list().dataset;
  if (!(await visit(`${url}?to=${kind}&${bound}&${query}`))) {
    toast(`There is no ${step > 0 ? "later" : "earlier"} ${kind}.`);
  }
}

function follow(link) {
  const url = new URL(link.dataset.visit || link.href, location.href);
  const from = "keepPlace" in link.dataset && currentEntry();
  if (from) url.searchParams.set("near", from.dataset.position);
  const [turn] = link.dataset.position ? entries(`[data-turn][data-position="${positionOf(link)}"]`) : [];
  if (!turn || new URLSearchParams(location.search).has("request")) return visit(url.href);
  remember(url.href);
  transcript.showPane("transcript");
  transcript.reveal(turn);
  markTurn();
}

document.addEventListener("click", (event) => {
  const jumper = event.target.closest("[data-jump-to]");
  if (jumper) jump(jumper.dataset.jumpTo, Number(jumper.dataset.step));
  const link = event.target.closest("[data-visit]");
  // A link in a subagent's transcript leads to another session.
  if (!link || link.closest(".subagent") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link);
});

addEventListener("popstate", () => {
  if (shownAddress === location.pathname + location.search) return;
  shownAddress = location.pathname + location.search;
  visit(location.href, { isNew: false });
});

let pendingFrame = 0;
scroller.addEventListener("scroll", () => {
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(markTurn);
});
