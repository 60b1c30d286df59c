// data-key="x" makes that key focus a field or press a control.
// j and k move between [data-row] elements, and Enter opens the one in focus.

const FIELDS = "input:not([type=checkbox], [type=radio]), select, textarea";

function moveRow(step) {
  const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  const frame = rows[0]?.closest("[data-rows]")?.getBoundingClientRect();
  const top = Math.max(frame?.top ?? 0, 0);
  const isInView = (row) => {
    const box = row.getBoundingClientRect();
    return box.bottom > top && box.top < innerHeight;
  };
  // If the focused row was scrolled away, start again from the first one on the screen.
  const row = current >= 0 && isInView(rows[current]) ? rows[current + step] : rows.find(isInView);
  if (row) focusRow(row);
}

export function focusRow(row) {
  if (!row.hasAttribute("tabindex") && !row.matches("a, summary")) row.tabIndex = -1;
  row.focus({ preventScroll: true, focusVisible: true });
  // A tall row is shown from its start; a short one is scrolled no further than needed.
  row.scrollIntoView({ block: row.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

const openerOf = (row) => row.querySelector("[data-open]") ?? row.querySelector("a[href], summary");

/** Does what the key is bound to, and says whether it is bound to anything. */
function press(key, target) {
  if (key === "j" || key === "k") {
    moveRow(key === "j" ? 1 : -1);
    return true;
  }
  const control =
    key === "Enter" && target.matches("[data-row]:not(a, summary)")
      ? openerOf(target)
      : document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control?.matches(FIELDS)) control.focus();
  else control?.click();
  return Boolean(control);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open]")) return;
  if (target.matches(FIELDS)) {
    if (key === "Escape") target.blur();
  } else if (press(key, target)) {
    event.preventDefault();
  }
});

// After Back, the row that was opened has the focus again, so that j goes on from there.
const leftAt = () => `row ${location.href}`;
const linkOf = (row) => (row.matches("a") ? row : openerOf(row))?.href;
const listedRows = () => [...document.querySelectorAll("[data-row]:not([data-rows] *)")];

addEventListener("pagehide", () => {
  const row = listedRows().find((row) => row.matches(":focus"));
  if (row && linkOf(row)) sessionStorage.setItem(leftAt(), linkOf(row));
  else sessionStorage.removeItem(leftAt());
});

if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") {
  const link = sessionStorage.getItem(leftAt());
  const row = listedRows().find((row) => linkOf(row) === link);
  if (row) focusRow(row);
}
