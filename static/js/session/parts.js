// Fetches the parts of the page that load later: more of a list, and the inside of a folded line.

import { errorText, UNREACHABLE } from "../feedback.js";

const PREFETCH_MARGIN = "900px 0px";

/** The answer as {html, url}, or null where the server has nothing to send. */
export async function fetchPart(url) {
  const response = await fetch(url).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const html = await response.text();
  if (!response.ok) {
    throw Object.assign(new Error(errorText(html, response.status)), { status: response.status });
  }
  return response.status === 204 ? null : { html, url: response.url };
}

export function parse(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html }).content;
}

/** A link in parsed markup has no base to resolve its address against. */
export const addressOf = (link) => new URL(link.getAttribute("href"), location.href).href;

/** Makes a change without moving what the reader is looking at. */
export function keepingPlace(scroller, change) {
  const edge = scroller.getBoundingClientRect().top;
  const anchors = [...scroller.querySelectorAll("[data-position]")]
    .map((element) => [element, element.getBoundingClientRect()])
    .filter(([, box]) => box.bottom > edge);
  change();
  const [anchor, before] = anchors.find(([element]) => element.isConnected) ?? [];
  if (anchor) scroller.scrollTop += anchor.getBoundingClientRect().top - before.top;
}

const observers = new WeakMap();

/** Brings new markup to life. */
export function activate(root) {
  htmx.process(root);
  for (const edge of root.querySelectorAll("[data-more]")) {
    const scroller = edge.closest(".scroller");
    if (!observers.has(scroller)) {
      const options = { root: scroller, rootMargin: PREFETCH_MARGIN };
      observers.set(scroller, new IntersectionObserver(onEdgesNear, options));
    }
    observers.get(scroller).observe(edge);
  }
  root.querySelectorAll("details[open][data-src]").forEach(fill);
  root.dispatchEvent(new Event("session:content", { bubbles: true }));
}

function onEdgesNear(records, observer) {
  for (const { target, isIntersecting } of records) {
    if (isIntersecting || !target.isConnected) observer.unobserve(target);
    if (isIntersecting) loadMore(target);
  }
}

async function loadMore(edge) {
  if (edge.ariaBusy) return;
  const part = await load(edge, edge.dataset.src, () => loadMore(edge));
  if (!part || !edge.isConnected) return;
  // Only the far edge of the new part is still an edge.
  part.querySelector(`[data-more]:not([data-more="${edge.dataset.more}"])`)?.remove();
  part.querySelector(".empty")?.remove();
  const list = edge.parentElement;
  keepingPlace(edge.closest(".scroller"), () => edge.replaceWith(part));
  activate(list);
}

/** Fetches a part for `slot`, which shows any error with a way to try again. */
async function load(slot, url, retry) {
  slot.ariaBusy = "true";
  try {
    return parse((await fetchPart(url)).html);
  } catch (error) {
    const notice = parse(
      `<p class="notice error" role="alert"><button class="button small">Try again</button></p>`,
    );
    notice.firstChild.prepend(`${error.message} `);
    notice.querySelector("button").addEventListener("click", retry);
    slot.classList.remove("loading");
    slot.replaceChildren(notice);
    return null;
  } finally {
    slot.ariaBusy = null;
  }
}

/** Fills a folded line, unless it already holds what its address gives. */
export async function fill(details) {
  const slot = details.querySelector(":scope > .detail");
  const wanted = `${details.dataset.src} ${details.dataset.version}`;
  if (slot.ariaBusy || slot.dataset.holds === wanted) return;
  if (!slot.firstChild) slot.append(parse(`<p class="block loading">Loading</p>`));
  const part = await load(slot, details.dataset.src, () => fill(details));
  if (!part) return;
  slot.dataset.holds = wanted;
  slot.replaceChildren(part);
  activate(slot);
}

document.addEventListener(
  "toggle",
  ({ target }) => target.open && target.matches("details[data-src]") && fill(target),
  { capture: true },
);
