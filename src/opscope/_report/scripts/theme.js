// The light or dark theme. It follows the system's setting until the user presses the button.

import { document, matchMedia } from "./browser.js";

export function followTheme(toggle) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  let chosen = null;

  function apply(theme = chosen ?? (system.matches ? "dark" : "light")) {
    root.dataset.theme = theme;
    toggle.textContent = theme === "dark" ? "Light theme" : "Dark theme";
    for (const canvas of document.querySelectorAll("canvas")) {
      canvas.dispatchEvent(new Event("themechange"));
    }
  }

  toggle.addEventListener("click", () => {
    chosen = root.dataset.theme === "dark" ? "light" : "dark";
    apply();
  });
  system.addEventListener("change", () => apply());
  globalThis.addEventListener("beforeprint", () => apply("light"));
  globalThis.addEventListener("afterprint", () => apply());
  apply();
}
