// Finds words anywhere in the session, and highlights them in what is on the page.

import { toast } from "../feedback.js";
import { visit } from "./navigation.js";
import { activate, fetchPart, parse } from "./parts.js";
import { list, scroller } from "./transcript.js";

const TYPING_MS = 250;
const form = document.getElementById("find");
const hits = document.getElementById("hits");
let timer = 0;
let searched = "";

async function search() {
  clearTimeout(timer);
  const words = form.q.value.trim();
  if (words === searched) return;
  const answer = words && (await fetchPart(`${form.action}?${new URLSearchParams({ q: words })}`));
  if (words !== form.q.value.trim()) return;
  searched = words;
  hits.replaceChildren(answer ? parse(answer.html) : "");
  hits.hidden = !words;
  hits.scrollTop = 0;
  list().dataset.terms = hits.querySelector("[data-terms]")?.dataset.terms ?? "";
  activate(hits);
}

const report = (error) => toast(error.message, "error");

function choose(hit) {
  for (const link of hits.children) link.ariaCurrent = link === hit ? "true" : null;
  hit.scrollIntoView({ block: "nearest" });
}

/** Enter goes to the next match, and Shift+Enter to the one before. */
async function step(direction) {
  await search();
  const links = [...hits.querySelectorAll("[data-visit]")];
  const current = links.findIndex((link) => link.ariaCurrent);
  const hit = links.at(current < 0 ? 0 : (current + direction) % links.length);
  if (!hit) return;
  choose(hit);
  await visit(hit.href, { focus: false });
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("keydown", ({ key, shiftKey, isComposing }) => {
  if (key === "Enter" && !isComposing) step(shiftKey ? -1 : 1).catch(report);
});
form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(() => search().catch(report), TYPING_MS);
});
hits.addEventListener("click", ({ target }) => {
  const hit = target.closest("[data-visit]");
  if (hit) choose(hit);
});

function highlight() {
  const terms = list().dataset.terms.split("\n").filter(Boolean);
  const literal = (term) => term.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const pattern = new RegExp(terms.map(literal).join("|"), "giu");
  const found = new Highlight();
  const texts = document.createTreeWalker(scroller, NodeFilter.SHOW_TEXT);
  while (terms.length && texts.nextNode()) {
    for (const { index, 0: match } of texts.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + match.length);
      found.add(range);
    }
  }
  CSS.highlights.set("found", found);
  return [...found];
}

function onContent({ target }) {
  if (!CSS.highlights || !(scroller.contains(target) || target === hits)) return;
  const ranges = highlight();
  // Long output scrolls by itself, and its match may be far down.
  const first = target.matches(".detail") && ranges.find((r) => target.contains(r.startContainer));
  const block = first && first.startContainer.parentElement.closest(".block");
  if (block) block.scrollTop += first.getBoundingClientRect().top - block.getBoundingClientRect().top - 60;
}

document.addEventListener("session:content", onContent);
document.addEventListener("htmx:afterSettle", onContent);
