// Routing by the address's fragment.

import { askForKey, get } from "./api.js";
import { comparePage } from "./compare.js";
import { button, el, failure, fill, hint, loading } from "./dom.js";
import { listPage } from "./list.js";
import { modelPage } from "./model.js";
import { namesPage } from "./names.js";
import { predictPage } from "./predict.js";
import { storedStudy, studyOfModel, trainPage } from "./train.js";
import { uploadsPage } from "./uploads.js";

// Each page, and the link of the menu that it belongs under.
const PAGES = {
  "": [(_, signal) => trainPage(null, signal), "#/"],
  train: [(id, signal) => trainPage(() => storedStudy(id), signal), "#/"],
  again: [(id, signal) => trainPage(() => studyOfModel(id), signal), "#/"],
  models: [(id, signal) => (id ? modelPage(id, signal) : listPage(signal)), "#/models"],
  compare: [(ids) => comparePage(ids.split(",")), "#/models"],
  names: [namesPage, "#/names"],
  uploads: [uploadsPage, "#/uploads"],
  predict: [predictPage, ""],
};

const main = document.querySelector("main");
let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, section = "", argument = ""] = location.hash.split("/");
  const [build, menu] = Object.hasOwn(PAGES, section) ? PAGES[section] : PAGES[""];
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === menu ? "page" : null;
  fill(main, loading("Loading…"));
  const page = await Promise.resolve().then(() => build(decodeURIComponent(argument), signal)).catch(errorPage);
  if (signal.aborted) return;
  fill(main, page);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · mklserve`;
  if (section) main.focus({ preventScroll: true });
}

function errorPage(error) {
  if (error.status !== 403) return el("div.card.empty", {}, failure(error), button("Try again", show));
  return el("div.card.empty.wants-key", {}, el("h1", {}, error.message), hint("To train or to see the models, you need the server's full key."),
    el("div.row", {}, el("a.button.primary", { href: "#/predict" }, "Predict"), button("Use another key", () => askForKey())));
}

async function watchHealth() {
  const health = await get("health").catch(() => ({ problems: ["The server is unavailable."] }));
  const waiting = health.problems.length && health.status ? " Training will wait." : "";
  document.querySelector("#health").textContent = health.problems.join(" ") + waiting;
  setTimeout(watchHealth, 5000);
}

document.querySelector("#change-key").onclick = () => askForKey();
// A page that works keeps what has been dropped on it.
addEventListener("keyaccepted", () => main.querySelector(".wants-key") && show());
addEventListener("hashchange", show);
show();
watchHealth();
