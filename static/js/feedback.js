// Toasts, copy buttons, and what a failed request shows.

const TOAST_MS = 7000;
const toasts = document.getElementById("toasts");

function notice(text, level) {
  const element = document.createElement("div");
  element.className = `notice ${level}`;
  element.textContent = text;
  return element;
}

function expire(element) {
  element.addEventListener("click", () => element.remove());
  setTimeout(() => element.remove(), element.matches(".error") ? 3 * TOAST_MS : TOAST_MS);
}

export function toast(text, level = "info") {
  if ([...toasts.children].some((shown) => shown.textContent === text)) return;
  expire(toasts.appendChild(notice(text, level)));
}

[...toasts.children].forEach(expire);

// An error takes the place of a loading state, or goes to the nearest [data-errors] or a toast.
function showError({ elt, target }, text) {
  const error = notice(text, "error");
  error.role = "alert";
  const scope = elt.closest("form, dialog");
  const slot = target?.matches("[data-errors]") ? target : scope?.querySelector("[data-errors]");
  const loading = target?.matches(".loading") ? target : target?.querySelector(":scope > .loading");
  if (slot) slot.replaceChildren(error);
  else if (loading) loading.replaceWith(error);
  else if (elt.closest("dialog[open]")) elt.closest("dialog").append(error);
  else toast(text, "error");
}

export function errorText(html, status) {
  const page = new DOMParser().parseFromString(html, "text/html");
  return page.querySelector("[data-error]")?.textContent.trim() ?? `The request failed (${status}).`;
}

export const UNREACHABLE = "kramweb does not answer. Is it still running?";

// A form that comes back with status 422 shows its own errors.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.status === 422) Object.assign(detail, { shouldSwap: true, isError: false });
});
document.addEventListener("htmx:responseError", ({ detail }) =>
  showError(detail, errorText(detail.xhr.responseText, detail.xhr.status)),
);
document.addEventListener("htmx:sendError", ({ detail }) => showError(detail, UNREACHABLE));

export async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    toast("The browser allows copying only on localhost or over HTTPS.", "error");
    return;
  }
  toast("Copied.");
  button.toggleAttribute("data-copied", true);
  setTimeout(() => button.removeAttribute("data-copied"), 1500);
}

// data-copy="text" copies that text, and data-copy-from="#id" the text of that element.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-copy], [data-copy-from]");
  if (!button) return;
  const source = button.dataset.copyFrom && document.querySelector(button.dataset.copyFrom);
  copy(source ? (source.value ?? source.textContent) : button.dataset.copy, button);
});

// A form marked data-autosubmit is sent whenever one of its controls changes.
document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-autosubmit]")) target.form.requestSubmit();
});
