// Light, dark or as the system has it. Not a module: it has to run before the first paint.

{
  const KEY = "theme";

  const stored = () => {
    try {
      return localStorage.getItem(KEY) ?? "system";
    } catch {
      return "system"; // the browser allows no storage
    }
  };

  const show = (theme) => {
    document.documentElement.dataset.theme = theme;
    for (const button of document.querySelectorAll("[data-choose-theme]")) {
      button.ariaPressed = String(button.dataset.chooseTheme === theme);
    }
  };

  show(stored());
  for (const event of ["DOMContentLoaded", "storage"]) addEventListener(event, () => show(stored()));

  document.addEventListener("click", ({ target }) => {
    const theme = target.closest("[data-choose-theme]")?.dataset.chooseTheme;
    if (!theme) return;
    show(theme);
    localStorage.setItem(KEY, theme);
  });
}
