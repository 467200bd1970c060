// All models, and a few of them side by side.

import { get, modelPath } from "./api.js";
import { attempt, badge, bar, card, count, el, fill, hint, percent, table, titleOf } from "./dom.js";
import { confirmAndDelete, isActive } from "./model.js";

const PAGE = 50;
const link = (model) => el("a", { href: `#/models/${model.id}` }, titleOf(model));

export async function listPage(signal) {
  const page = el("div.stack");
  const selected = new Set();
  let offset = 0;
  let shown = "";
  let timer;

  async function refresh(newOffset = offset) {
    const { models, total } = await get(`models?light=true&limit=${PAGE}&offset=${newOffset}`);
    if (!models.length && newOffset) return refresh(newOffset - PAGE);
    offset = newOffset;
    clearTimeout(timer);
    if (models.some(isActive)) timer = setTimeout(() => signal.aborted || refresh().catch(() => {}), 1500);
    // Redrawing takes the keyboard's focus away, so it is done only when something changed.
    const state = JSON.stringify(models.map(({ id, status }) => [id, status]));
    if (state !== shown) fill(page, total ? listing(models, total) : nothingYet());
    shown = state;
  }

  function listing(models, total) {
    const status = el("div");
    const chosen = () => models.filter(({ id }) => selected.has(id));
    const compare = el("button", { onclick: () => (location.hash = `#/compare/${chosen().map(({ id }) => id)}`) }, "Compare");
    const remove = el("button.danger", {}, "Delete");
    remove.onclick = () => attempt(status, "Deleting…", async () => void ((await confirmAndDelete(chosen())) && (await refresh())));
    const enable = () => {
      compare.disabled = chosen().length < 2 || chosen().some((model) => model.status !== "ready");
      remove.disabled = !chosen().length;
    };
    const box = (model) => el("input", {
      type: "checkbox", checked: selected.has(model.id), "aria-label": `Select ${titleOf(model)}`,
      onchange: ({ target }) => enable(target.checked ? selected.add(model.id) : selected.delete(model.id)),
    });
    const turn = (label, to) => el("button", { disabled: to < 0 || to >= total, onclick: () => attempt(status, "Loading…", () => refresh(to)) }, label);
    enable();
    return [
      el("div.row", {}, el("h1", {}, "Models"), compare, remove),
      status,
      el("section.card.tall", {}, table(["", "Name", "Status", "Accuracy", "Algorithm", "Rows", "Created"], models.map((m) =>
        [box(m), link(m), badge(m.status), percent(m.holdout_accuracy ?? m.cv_accuracy), m.algorithm, count(m.n_rows), new Date(m.created_at).toLocaleString()]))),
      total > PAGE && el("div.row", {}, turn("Newer", offset - PAGE), turn("Older", offset + PAGE), hint(`${offset + 1} to ${offset + models.length} of ${total}`)),
    ];
  }

  await refresh();
  return page;
}

function nothingYet() {
  return el("div.card.empty", {}, el("h1", {}, "No models yet"), hint("The first takes a few seconds on a built-in example."),
    el("a.button.primary", { href: "#/" }, "Train a model"));
}

export async function comparePage(ids) {
  const both = (id) => Promise.all([get(modelPath(id)), get(`${modelPath(id)}/report`)]);
  const entries = await Promise.all(ids.map(both));
  const row = (label, cell) => [label, ...entries.map(([model, report]) => cell(model, report))];
  const accuracy = (found) => (found ? `${percent(found.accuracy)} (${found.interval.map(percent).join(" to ")})` : "–");
  const header = row("", link);
  const views = new Set(entries.flatMap(([, report]) => report.views.map(({ name }) => name)));
  const importance = (name) => (_, report) => {
    const share = report.views.find((view) => view.name === name)?.importance;
    return share == null ? "–" : bar(share, 1, (100 * share).toFixed(1), "second");
  };
  return el("div.stack", {},
    el("h1", {}, "Compare models"),
    card("Results", "Where the 95% intervals overlap widely, the difference may be luck.", table(header, [
      row("Cross-validated accuracy", (_, report) => accuracy(report.cross_validation)),
      row("Holdout accuracy", (_, report) => accuracy(report.holdout)),
      row("Log loss", (_, report) => report.cross_validation?.log_loss.toFixed(3) ?? "–"),
      row("Target", (model) => model.target),
      row("Algorithm", (model) => model.algorithm),
      row("Rows × columns", (model) => `${count(model.n_rows)} × ${count(model.columns.length)}`),
      row("Training time", (model) => `${model.fit.seconds.toFixed(1)} s`),
    ])),
    views.size > 1 && card("Importance of each view", "The points of accuracy that it earns on unseen rows.",
      table(header, [...views].map((name) => row(name, importance(name))))),
  );
}
