// data-dialog="#id" opens a dialog and data-close closes the one around it.
// Whatever htmx puts into #modal is shown there. <details class="menu"> is a dropdown.
// <details data-stays-open="key"> is opened again if htmx replaces it while it is open.

const modal = document.getElementById("modal");

/** The focus would be lost with the item that had it. */
function closeMenu(menu) {
  menu.open = false;
  menu.querySelector("summary").focus();
}

document.addEventListener("click", ({ target, clientX, clientY }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(target)) menu.open = false;
    else if (target.closest("a, button:not(.menu-form *)")) closeMenu(menu);
  }
  const opener = target.closest("[data-dialog]");
  if (opener) document.querySelector(opener.dataset.dialog).showModal();
  target.closest("[data-close]")?.closest("dialog")?.close();

  // A click on the backdrop has the dialog as its target, but lies outside its box.
  if (target.matches("dialog")) {
    const { left, right, top, bottom } = target.getBoundingClientRect();
    if (clientX < left || clientX > right || clientY < top || clientY > bottom) target.close();
  }
});

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector("details.menu[open]");
  if (menu) closeMenu(menu);
});

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target !== modal) return;
  modal.ariaLabel = modal.querySelector("h1, h2")?.textContent ?? "Dialog";
  if (!modal.open) modal.showModal();
});

const folds = () => [...document.querySelectorAll("details[data-stays-open]")];
let openKeys = [];
document.addEventListener("htmx:beforeSwap", () => {
  openKeys = folds().filter((fold) => fold.open).map((fold) => fold.dataset.staysOpen);
});
document.addEventListener("htmx:afterSwap", () => {
  for (const fold of folds()) fold.open ||= openKeys.includes(fold.dataset.staysOpen);
});
