// Follows a session that is being written. #poll asks the server for changes, and its
// hx-select-oob names the regions to update. The two long lists get only their ends updated.

import { isVisiting, markTurn, visit } from "./navigation.js";
import { addressOf } from "./places.js";
import { defineSwap, keepingScroll, morph } from "./swaps.js";
import { entries, isAtEnd, list, more, positionOf, scroller, scrollToEnd } from "./transcript.js";

// The last entries may still change: a reply grows, and a call gets its result. This matches
// RESULT_REACH on the server, the furthest that a result can be from its call.
const UNSETTLED_ENTRIES = 40;
const poll = document.getElementById("poll");
const newMessages = document.getElementById("news");
let isTranscriptAsked = false;
let isBehind = false; // the session has changed, and the transcript was not given the change
let wasAtEnd = false;

/** The position from which a list is loaded. */
const startOf = (items) => Number(more("earlier", items)?.dataset.start ?? 0);

poll.addEventListener("htmx:configRequest", (event) => {
  if (document.hidden || document.querySelector("#modal[open]")) return event.preventDefault();
  // New messages matter only while the end of the current history is on the page.
  isTranscriptAsked = "current" in list().dataset && !more("later");
  if (!isTranscriptAsked) return;
  const unsettled = entries(":not(.in-preamble)").at(-UNSETTLED_ENTRIES);
  event.detail.parameters.start = unsettled ? positionOf(unsettled) : startOf(list());
  event.detail.parameters.held = entries()
    .slice(-UNSETTLED_ENTRIES)
    .filter((entry) => entry.matches("article"))
    .map(({ id, dataset }) => `${id.slice(id.indexOf("-") + 1)}:${dataset.version}`)
    .join(" ");
  if (isBehind) event.detail.parameters.revision = "";
});

// Measured before any swap, since a question that appears below makes the transcript shorter.
poll.addEventListener("htmx:beforeSwap", () => (wasAtEnd = isAtEnd()));

// The cost panel listens for this, and adds up again.
poll.addEventListener("htmx:afterSwap", () => htmx.trigger(document.body, "session:changed"));

// The next poll may well succeed, unless the session was deleted. Then its text must leave this
// page too, which may be another tab or the copy that the browser's Back brings up.
poll.addEventListener("htmx:responseError", (event) => {
  event.stopPropagation();
  if (event.detail.xhr.status !== 404) return;
  poll.remove();
  location.reload();
});

defineSwap("live-transcript", (shown, fresh) => {
  const reload = (url) => visit(url, { focus: false, isNew: false });
  const hasGrown = Number(fresh.dataset.messages) > Number(shown.dataset.messages);
  shown.dataset.messages = fresh.dataset.messages;
  isBehind = true;
  if (isVisiting()) return;
  // The log was rewritten, or a compaction changed what the model sees: any entry may differ.
  if (fresh.dataset.edition !== shown.dataset.edition) return reload(location.href);
  if (!isTranscriptAsked) {
    if (hasGrown && "current" in shown.dataset) newMessages.hidden = false;
    return;
  }
  // More has come than one answer holds.
  if (wasAtEnd && more("later", fresh)) return reload(addressOf());
  isBehind = false;
  const last = entries().at(-1);
  keepingScroll(scroller, () => morphEnd(shown, fresh));
  if (wasAtEnd) scrollToEnd();
  else if (last !== entries().at(-1)) newMessages.hidden = false;
});

defineSwap("live-outline", (shown, fresh) => {
  if (!more("later", shown)) keepingScroll(shown, () => morphEnd(shown, fresh));
  markTurn();
});

/** Updates a list from `fresh`, which holds only its last items. The earlier items are kept. */
function morphEnd(shown, fresh) {
  const start = startOf(fresh);
  const items = [...shown.children];
  // If the two do not overlap, keeping the earlier items would leave a gap.
  if (start > startOf(shown) && items.some((item) => positionOf(item) >= start)) {
    const kept = items.filter((item) => item.dataset.more === "earlier" || positionOf(item) < start);
    const standIns = kept.map((item) => item.cloneNode());
    for (const standIn of standIns) standIn.toggleAttribute("data-unchanged");
    more("earlier", fresh).replaceWith(...standIns);
  }
  // Elements only: matching up the white space between them would move items around.
  morph(shown, [...fresh.children], "innerHTML");
}

newMessages.addEventListener("click", () => {
  newMessages.hidden = true;
  if (more("later")) visit(addressOf());
  else scrollToEnd();
});
scroller.addEventListener("scroll", () => {
  if (isAtEnd()) newMessages.hidden = true;
});
