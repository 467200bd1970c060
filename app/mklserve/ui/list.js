// All models, and importing one.

import { form, get, modelPath, post } from "./api.js";
import { attempt, badge, button, card, dropZone, el, field, fill, hint, keepFresh, pager, table, tickBox } from "./dom.js";
import { confirmAndDelete, isActive, modelLink } from "./model.js";
import { takeoverNote } from "./names.js";
import { accuracyOf, count, stem, targetOf, titleOf, when } from "./words.js";

const PAGE = 50;

// The page and the ticked models, by id, outlast a look at one of them.
let offset = 0;
const selected = new Map();

export async function listPage(signal) {
  const [trouble, status, listing, ticked] = [el("div"), el("div"), el("div.stack"), el("div.row")];
  let [models, shown] = [[], ""];

  const chosen = () => [...selected.values()];
  const compare = button("Compare", () => (location.hash = `#/compare/${chosen().map(({ id }) => id)}`));
  const remove = button("Delete", () => attempt(status, "Deleting…", () => deleteChosen().finally(refresh)), "danger");
  async function deleteChosen() {
    if (await confirmAndDelete(chosen())) selected.clear();
  }
  function untickAll() {
    selected.clear();
    for (const box of listing.querySelectorAll("input")) box.checked = false;
    enable();
  }
  function enable() {
    compare.disabled = chosen().length < 2 || chosen().some((model) => model.status !== "ready");
    remove.disabled = !chosen().length;
    const elsewhere = chosen().filter(({ id }) => !models.some((model) => model.id === id)).length;
    fill(ticked, elsewhere > 0 && [hint(`${count(elsewhere)} ticked on other pages`), button("Untick all", untickAll)]);
  }

  async function refresh(to = offset) {
    const [page, { names }] = await Promise.all([get(`models?light=true&limit=${PAGE}&offset=${to}`), get("names?limit=1000")]);
    if (!page.models.length && to) return refresh(to - PAGE);
    [offset, models] = [to, page.models];
    for (const model of models) if (selected.has(model.id)) selected.set(model.id, model);
    const serving = new Set(names.map(({ model_id }) => model_id));
    const state = JSON.stringify([page.total, models.map(({ id, status }) => [id, status, serving.has(id)])]);
    if (state !== shown) fill(listing, page.total ? modelTable(page.total, serving) : nothingYet());
    shown = state;
    enable();
  }

  function modelTable(total, serving) {
    const box = (model) => tickBox(`Select ${titleOf(model)}`, selected.has(model.id), (on) => enable(on ? selected.set(model.id, model) : selected.delete(model.id)));
    return [
      el("section.card", {}, table(["Model", "Status", "Accuracy", "Target", "Rows", "Created"], models.map((m) =>
        [el("div.row", {}, box(m), modelLink(m)), [badge(m.status), " ", serving.has(m.id) && badge("serving"), " ", m.adapted_from && badge("adapted")], accuracyOf(m), targetOf(m), count(m.n_rows), when(m.created_at)]))),
      pager(offset, PAGE, total, (to) => attempt(status, "Loading…", () => refresh(to))),
    ];
  }

  const untickIfDeleted = (id) => get(modelPath(id)).catch(({ status }) => status === 404 && selected.delete(id));
  await Promise.all([...selected.keys()].map(untickIfDeleted));
  await refresh();
  keepFresh(trouble, signal, refresh, () => (models.some(isActive) ? 1.5 : 3));
  return el("div.stack", {}, el("div.row", {}, el("h1", {}, "Models"), ticked, compare, remove), trouble, status, listing, importCard());
}

function nothingYet() {
  return el("div.card.empty", {}, el("h2", {}, "No models yet"), hint("The first takes a few seconds on a built-in example."),
    el("a.button.primary", { href: "#/" }, "Train a model"));
}

// An export is saved under its model's name, or else under its id.
function importCard() {
  const [chosen, status] = [el("div.stack"), el("div")];
  function offer([file]) {
    const takeover = takeoverNote(() => ({ name: name.value }));
    const name = el("input", { maxLength: 100, value: stem(file.name).replace(/ \(\d{1,2}\)$|^[0-9a-f]{20}.*/, ""), oninput: takeover.update });
    const serve = () => status.querySelector(".loading") || attempt(status, "Checking the model…", async (onProgress) => {
      const model = await post("models/import", form([["file", file]], { name: name.value.trim() || undefined }), onProgress);
      location.hash = `#/models/${model.id}`;
    });
    fill(chosen, el("div.fields", {}, field("Name (optional)", name), el("div", {}, button("Import", serve, "primary"))), takeover.node);
    fill(status);
    takeover.update();
  }
  return card("Import a model", "One that was exported from a server or from Python.", dropZone("Drop an export", "A .npz file", offer), chosen, status);
}
