// Highlights the search terms in the transcript, and brings the match of an opened entry into view.

import { list, scroller, scrollToTop } from "./transcript.js";

// A match this close to an edge is scrolled away from it.
const MARGIN_PX = 60;
let awaited = null; // the linked entry, while its inside may still be loading

// Accents are dropped as the search drops them. Each letter stays one letter, so offsets hold.
const plain = (text) => text.replace(/[\u00c0-\u04ff\u1e00-\u1fff]/g, (c) => c.normalize("NFD")[0]);

function termPatterns() {
  const terms = list().dataset.terms.split("\n").filter(Boolean);
  const literal = (word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const source = (term) => plain(term).split(/\s+/).map(literal).join("[^\\p{L}\\p{N}]*?");
  return terms.sort((a, b) => b.length - a.length).map((term) => new RegExp(source(term), "giu"));
}

/** The ranges that match in `root`, the longest term's first. One may span colored pieces of code. */
function matchesIn(root) {
  const patterns = termPatterns();
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const pieces = [];
  let text = "";
  while (patterns.length && walker.nextNode()) {
    pieces.push({ node: walker.currentNode, start: text.length });
    text += plain(walker.currentNode.data);
  }
  return patterns.flatMap((pattern) => {
    let at = 0;
    const place = (offset) => {
      while (pieces[at + 1]?.start <= offset) at += 1;
      return [pieces[at].node, offset - pieces[at].start];
    };
    return [...text.matchAll(pattern)].map(({ index, 0: match }) => {
      const range = new Range();
      range.setStart(...place(index));
      const [node, last] = place(index + match.length - 1);
      range.setEnd(node, last + 1);
      return range;
    });
  });
}

function highlight() {
  const found = matchesIn(scroller).reduce((all, range) => all.add(range), new Highlight());
  CSS.highlights.set("found", found);
}

/** Scrolls each box around the first match in `root`, from the innermost out to `outermost`. */
function scrollToMatch(root, outermost) {
  const range = matchesIn(root).find((each) => each.getClientRects().length);
  let box = range?.startContainer.parentElement;
  for (; box && outermost.contains(box); box = box.parentElement) {
    const [match, frame] = [range.getClientRects()[0], box.getBoundingClientRect()];
    const { overflowX, overflowY } = getComputedStyle(box);
    if (overflowY === "auto" && (match.top < frame.top || match.bottom > frame.bottom - MARGIN_PX)) {
      box.scrollTop += match.top - frame.top - Math.min(frame.height / 3, 2 * MARGIN_PX);
    }
    if (overflowX === "auto" && (match.left < frame.left || match.right > frame.right)) {
      box.scrollLeft += match.left - frame.left - MARGIN_PX;
    }
  }
  // On a narrow screen the transcript reaches below the window.
  const below = range ? range.getClientRects()[0].bottom + MARGIN_PX - innerHeight : 0;
  if (below > 0 && outermost === scroller) scrollBy(0, below);
}

/** The match may be in the part of an output that only its artifact has. */
function leadToMatchInArtifact(inside) {
  const [find] = list().dataset.terms.split("\n");
  if (!find || matchesIn(inside).length) return;
  for (const link of inside.querySelectorAll(".continued a")) {
    link.search = new URLSearchParams({ find, find_from: 0 });
    link.textContent = "Find the match in the whole artifact";
    link.scrollIntoView({ block: "nearest" });
  }
}

const insideOf = (entry) => entry.querySelector(":scope > :is(.detail, .said)") ?? entry;

/** Brings the entry's match into view, now and when the rest of the entry has loaded. */
export function showMatchIn(entry) {
  awaited = entry;
  scrollToMatch(insideOf(entry), scroller);
}

if (CSS.highlights) highlight();
document.getElementById("panes").addEventListener("htmx:afterRequest", ({ detail: { xhr, target } }) => {
  // Any answer may have brought new text. Most polls are empty, with status 204.
  if (xhr.status === 200 && CSS.highlights) highlight();
});

scroller.addEventListener("htmx:afterSettle", ({ target }) => {
  if (awaited && target === insideOf(awaited)) {
    scrollToTop(awaited); // while it was folded, there may have been too little below it
    awaited = null;
    scrollToMatch(target, scroller);
    leadToMatchInArtifact(target);
  } else if (target.matches(".detail")) {
    // The reader opened this one, so the transcript itself stays where it is.
    scrollToMatch(target, target);
  }
});
