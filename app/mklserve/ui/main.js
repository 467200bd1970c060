// Routing by the address's fragment.

import { get } from "./api.js";
import { el, failure, fill, loading } from "./dom.js";
import { comparePage, listPage } from "./list.js";
import { modelPage } from "./model.js";
import { trainPage } from "./train.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function pageFor(section, argument, signal) {
  if (section === "models") return argument ? modelPage(argument, signal) : listPage(signal);
  return section === "compare" ? comparePage(argument.split(",")) : trainPage();
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, section = "", argument = ""] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a[href^='#']")) {
    link.ariaCurrent = (link.hash === "#/") === (section === "") ? "page" : null;
  }
  fill(main, loading("Loading…"));
  const page = await pageFor(section, argument, signal).catch((error) =>
    el("div.card.empty", {}, failure(error.message), el("button", { onclick: show }, "Try again")),
  );
  if (signal.aborted) return;
  fill(main, page);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · mklserve`;
  if (section) main.focus({ preventScroll: true });
}

async function watchHealth() {
  const health = await get("health").catch(() => null);
  const trouble = health ? "No worker is running, so training will wait." : "The server is unavailable.";
  document.querySelector("#health").textContent = health?.workers ? "" : trouble;
  setTimeout(watchHealth, 5000);
}

addEventListener("hashchange", show);
show();
watchHealth();
