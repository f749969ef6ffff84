// Shows the page that the address names, and shows it again whenever the server has news.

import { get, listen } from "./api.js";
import { h, update } from "./dom.js";
import { functionPage } from "./pages/function.js";
import { graphPage, zoom } from "./pages/graph.js";
import { planPage, plansPage } from "./pages/plans.js";
import { streamPage, streamsPage } from "./pages/streams.js";
import { tablePage, tablesPage } from "./pages/tables.js";
import { workersPage } from "./pages/workers.js";
import { empty, failure, warning } from "./parts.js";

// Each page, with the section that it belongs to.
const PAGES = new Map([
  ["graph", [graphPage, "graph"]],
  ["function", [functionPage, "graph"]],
  ["tables", [tablesPage, "tables"]],
  ["table", [tablePage, "tables"]],
  ["plans", [plansPage, "plans"]],
  ["plan", [planPage, "plans"]],
  ["streams", [streamsPage, "streams"]],
  ["stream", [streamPage, "streams"]],
  ["workers", [workersPage, "workers"]],
]);
const NO_PAGE = [() => empty("There is no such page", "Pick a section above.")];

const main = document.querySelector("main");
let shownPath = null;
let isDrawing = false;
let isStale = false;

/** One at a time, so that a slow answer cannot replace a newer one. */
async function refresh() {
  isStale = true;
  if (isDrawing) return;
  isDrawing = true;
  while (isStale && !document.hidden) {
    isStale = false;
    await draw(location.hash);
  }
  isDrawing = false;
}

async function draw(hash) {
  const [path, search] = hash.replace(/^#\/?/, "").split("?");
  const [name, ...subject] = path.split("/");
  const [page, section] = PAGES.get(name || "graph") ?? NO_PAGE;
  let content;
  try {
    const query = Object.fromEntries(new URLSearchParams(search));
    const server = await get("server");
    const paused = server.status.paused && warning("Paused since a restore, until `tdk resume`.");
    content = [paused, await page({ subject: subject.map(decodeURIComponent), query, server })];
  } catch (error) {
    // What is shown stays through an outage, and the header says that it is old.
    if (error.code === "UNAVAILABLE" && path === shownPath) return;
    content = failure(error.code ? error : { code: "INTERNAL", cause: String(error) });
  }
  if (hash !== location.hash) return;
  if (path === shownPath) update(main, h("main", {}, content));
  else enter(path, section, content);
}

function enter(path, section, content) {
  main.replaceChildren(...h("main", {}, content).childNodes);
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · Tabletide`;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  if (shownPath !== null) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  shownPath = path;
}

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = (localStorage.theme ?? preferred) === "dark" ? "light" : "dark";
  document.documentElement.style.colorScheme = localStorage.theme;
}

const ACTIONS = { skip: () => main.focus(), theme: switchTheme, zoom };

document.documentElement.style.colorScheme = localStorage.theme ?? "";
document.addEventListener("click", ({ target }) => {
  const { action, value } = target.closest("[data-action]")?.dataset ?? {};
  if (!action) return;
  ACTIONS[action](value);
  refresh();
});
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", refresh);
listen(refresh, (isLive) => {
  const connection = document.querySelector("#connection");
  const text = isLive ? "live" : "not connected";
  if (connection.textContent !== text) connection.textContent = text;
  connection.className = `badge ${isLive ? "good" : "bad"}`;
});
