// Light or dark. A classic script, so that the choice holds from the first paint.

document.documentElement.dataset.theme = localStorage.getItem("errand.theme") ?? "system";

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme")?.addEventListener("click", () => {
    const { dataset } = document.documentElement;
    const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    dataset.theme = dataset.theme === opposite ? "system" : opposite;
    localStorage.setItem("errand.theme", dataset.theme);
  });
});
