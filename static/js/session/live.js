// Follows a session that is being written.

import { toast } from "../feedback.js";
import { markTurn, visit } from "./navigation.js";
import { activate, addressOf, fetchPart, fill, keepingPlace, parse } from "./parts.js";
import * as transcript from "./transcript.js";

const { scroller, list, entries, edge, positionOf } = transcript;
const POLL_MS = 700;
// These may still change: a reply grows, and a call gets its result.
const UNSETTLED_ENTRIES = 40;
const news = document.getElementById("news");

async function poll() {
  const shown = list();
  const { changes, revision, query, generation } = shown.dataset;
  const hasEnd = "current" in shown.dataset && !edge("later");
  const asked = new URLSearchParams(query);
  const request = new URLSearchParams(location.search).get("request");
  asked.set("revision", revision);
  if (request) asked.set("request", request);
  if (hasEnd) asked.set("start", entries().at(-UNSETTLED_ENTRIES)?.dataset.position ?? firstPosition());

  const answer = await fetchPart(`${changes}?${asked}`);
  if (!answer || shown !== list()) return;
  const page = parse(answer.html);
  const fresh = page.querySelector("#transcript > .entries");
  if (!fresh) return location.reload(); // the login has expired
  const isViewChanged = asked.get("view") === "context" && isRecompacted(page);
  if (isViewChanged || fresh.dataset.generation !== generation) {
    return visit(location.href, { focus: false, isNew: false });
  }
  shown.dataset.revision = fresh.dataset.revision;
  const wasAtEnd = transcript.isAtEnd();
  transcript.swapRegions(page, ["heading", "chart", "breakdown", "history", "about"]);
  if (hasEnd) {
    const last = entries().at(-1);
    keepingPlace(scroller, () => merge(fresh));
    if (wasAtEnd) transcript.scrollToEnd();
    else if (last !== entries().at(-1)) news.hidden = false;
    activate(shown);
  }
  extendOutline(page.getElementById("outline"));
  markTurn();
  document.body.dispatchEvent(new Event("session:changed"));
}

const firstPosition = () => Number(edge("earlier")?.dataset.start ?? 0);

function isRecompacted(page) {
  const count = (root) => root.querySelector("#history h2").textContent;
  return count(page) !== count(document);
}

/** Takes the fresh entries, keeping the elements of those that have not changed. */
function merge(fresh) {
  const freshEdge = fresh.querySelector(':scope > [data-more="earlier"]');
  const start = Number(freshEdge?.dataset.start ?? 0);
  if (start < firstPosition()) return list().replaceChildren(...fresh.children);
  freshEdge?.remove();
  list().querySelector(":scope > .empty")?.remove();

  const unsettled = entries().filter((entry) => positionOf(entry) >= start);
  const stale = new Map(unsettled.map((entry) => [entry.dataset.id, entry]));
  let next = null;
  for (const entry of [...fresh.children].reverse()) {
    const old = stale.get(entry.dataset.id);
    if (old && update(old, entry)) {
      stale.delete(entry.dataset.id);
      next = old;
    } else {
      next = list().insertBefore(entry, next);
    }
  }
  for (const entry of stale.values()) entry.remove();
}

/** Brings an element up to date, if that can be done in place. */
function update(old, entry) {
  const isChanged = old.dataset.version !== entry.dataset.version;
  if (old.tagName !== entry.tagName) return false;
  Object.assign(old.dataset, entry.dataset);
  if (old.matches("details")) {
    old.firstElementChild.replaceChildren(...entry.firstElementChild.childNodes);
    if (old.open) fill(old);
  } else if (isChanged) {
    old.replaceChildren(...entry.childNodes);
  }
  return true;
}

function extendOutline(fresh) {
  const outline = document.getElementById("outline");
  if (outline.querySelector('[data-more="later"]')) return;
  const links = [...fresh.querySelectorAll("a")];
  const shown = [...outline.querySelectorAll("a")];
  const addresses = links.map(addressOf);
  const from = shown.findIndex((link) => link.href === addresses[0]);
  const tail = shown.slice(Math.max(from, 0));
  if (tail.map((link) => link.href).join() === addresses.join()) return;
  if (from < 0) return transcript.swapRegions(fresh.getRootNode(), ["outline"], { always: true });
  for (const link of tail) link.remove();
  outline.append(...links);
}

export async function follow() {
  try {
    const isWatched = !document.hidden && !document.querySelector("#modal[open]");
    if (isWatched && !scroller.ariaBusy) await poll();
  } catch (error) {
    if (error.status === 404) return toast(error.message, "error");
    await new Promise((resume) => setTimeout(resume, 5 * POLL_MS));
  }
  setTimeout(follow, POLL_MS);
}

news.addEventListener("click", transcript.scrollToEnd);
scroller.addEventListener("scroll", () => {
  if (transcript.isAtEnd()) news.hidden = true;
});
