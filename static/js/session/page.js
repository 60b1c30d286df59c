// The session page.

import { copy } from "../feedback.js";
import "./find.js";
import { follow } from "./live.js";
import { arrive } from "./navigation.js";
import { activate } from "./parts.js";
import { showPane } from "./transcript.js";

document.addEventListener("click", (event) => {
  const pane = event.target.closest("[data-pane]");
  if (pane) showPane(pane.dataset.pane);
  if (event.target.closest('[href="#problems"]')) showPane("context");

  const link = event.target.closest("[data-copy-link]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    copy(link.href, link);
  }
});

history.scrollRestoration = "manual";
arrive();
activate(document.getElementById("outline"));
follow();
