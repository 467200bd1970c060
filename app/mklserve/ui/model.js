// One model: its progress while it trains, then its results.

import { get, modelPath, post, send } from "./api.js";
import { convergenceChart, marginChart, spectrumChart } from "./charts.js";
import { attempt, badge, bar, card, count, el, failure, figure, fill, hint, notices, percent, save, table, titleOf } from "./dom.js";
import { predictCard } from "./predict.js";
import { snippetCards } from "./snippets.js";

const STAGES = { searching: "Searching for the best kernels and parameters", fitting: "Fitting on all rows" };
const MOST_CONFUSION_CLASSES = 60;

export async function modelPage(reference, signal) {
  const model = await get(`models/${reference}`);
  const page = el("div.stack");
  if (isActive(model)) watch(page, model, signal);
  else fill(page, await ended(model));
  return page;
}

export const isActive = (model) => ["queued", "running"].includes(model.status);

export async function confirmAndDelete(models) {
  if (!confirm(`Delete ${models.map(titleOf).join(", ")}? This cannot be undone.`)) return false;
  await Promise.all(models.map(({ id }) => send("DELETE", modelPath(id))));
  return true;
}

function heading(model, ...actions) {
  const status = el("div");
  const button = (label, kind, work) => el(`button.${kind}`, { onclick: () => attempt(status, "Working…", work) }, label);
  const remove = async () => {
    if (await confirmAndDelete([model])) location.hash = "#/models";
  };
  return el("div.heading", {},
    el("div.row", {}, el("h1", {}, titleOf(model)), badge(model.status),
      actions.map(([label, work]) => button(label, "plain", work)), button("Delete", "danger", remove)),
    hint(`Predicts ${model.target} · ${model.id} · ${new Date(model.created_at).toLocaleString()}`),
    status,
  );
}

async function watch(page, model, signal) {
  const stage = el("p", { role: "status" });
  const progress = el("progress", { max: 1, "aria-label": "Training progress" });
  const cancel = ["Cancel", async () => void (await post(`${modelPath(model.id)}/cancel`))];
  fill(page, heading(model, cancel), el("section.card", {}, stage, progress, hint("You can leave this page; training goes on.")));
  while (isActive(model) && !signal.aborted) {
    page.querySelector(".badge").replaceWith(badge(model.status));
    stage.textContent = model.status === "queued" ? "Waiting for a worker…" : `${STAGES[model.stage] ?? "Starting"}…`;
    progress.value = model.progress;
    try {
      model = await get(`${modelPath(model.id)}?wait=0.5`);
    } catch (error) {
      if (error.status < 500) return fill(page, failure(error.message));
      stage.textContent = `${error.message} Trying again…`;
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
  if (!signal.aborted) await attempt(page, "Loading the results…", () => ended(model));
}

async function ended(model) {
  if (model.status !== "ready") {
    const why = model.error ? failure(model.error) : el("p", {}, "Training was cancelled.");
    return [heading(model), el("div.card.empty", {}, why, el("a.button", { href: "#/" }, "Train another"))];
  }
  const path = modelPath(model.id);
  const [weights, report] = await Promise.all([get(`${path}/kernel-weights`), get(`${path}/report`)]);
  const tested = report.holdout ?? report.cross_validation;
  const download = async () => save(`${model.id}.npz`, await (await send("GET", `${path}/export`)).blob());
  return [
    heading(model, ["Export", download]),
    figures(model, report, tested),
    notices(model.warnings),
    el("div.grid", {},
      weights.views.length > 1 && viewCard(weights.views),
      kernelCard(weights.kernels),
      tested && confusionCard(tested),
      card("Margins", "How far the right class led on each row; those left of zero were mistakes.",
        marginChart(tested?.margins ?? report.training_margins, tested ? "unseen rows" : "training rows")),
      card("Eigenvalue spectra", "A line that falls fast is a simple kernel, with a small tail sum and less room to overfit.",
        spectrumChart(report.spectra)),
      card("Convergence", "The gap bounds how far the fit is from the best possible; below the dashed line it is done.",
        convergenceChart(report.convergence, model.params.tol)),
    ),
    predictCard(model, Boolean(report.cross_validation)),
    el("div.grid", {}, snippetCards(model)),
  ];
}

function figures(model, report, tested) {
  const caveat = tested?.seen_by_tuning ? "; a little optimistic, as tuning saw these rows" : "";
  return el("div.figures", {},
    tested
      ? figure(report.holdout ? "Holdout accuracy" : "Cross-validated accuracy", percent(tested.accuracy),
          `95% interval ${tested.interval.map(percent).join(" to ")}${caveat}`)
      : figure("Accuracy", "–", "not measured; train with evaluate"),
    figure("Data", `${count(model.n_rows)} rows`, `${count(model.columns.length)} columns, ${model.classes.length} classes`),
    figure("Algorithm", model.algorithm, report.tuning ? `best of ${report.tuning.trials.length} settings` : "as given"),
    figure("Training time", `${model.fit.seconds.toFixed(1)} s`, `${model.fit.converged ? "converged" : "stopped early"}, gap ${percent(model.fit.gap)}`),
  );
}

const largestOf = (items, key) => Math.max(...items.map((item) => item[key]));

function viewCard(views) {
  const points = (share) => (100 * share).toFixed(1);
  const importance = (view) => view.importance == null
    ? "not measured"
    : bar(view.importance, largestOf(views, "importance"), `${points(view.importance)} ± ${points(view.importance_error)}`, "second");
  const ranked = views.toSorted((a, b) => b.importance - a.importance || b.weight - a.weight);
  return card("Which views matter", "Trust importance, the points of accuracy a view earns on unseen rows: even noise can earn weight.",
    table(["View", "Importance", "Weight"], ranked.map((view) =>
      [view.name, importance(view), bar(view.weight, largestOf(views, "weight"), percent(view.weight))])));
}

function kernelCard(kernels) {
  const largest = largestOf(kernels, "weight");
  return card("Kernel weights", `Each of the ${kernels.length} kernels is one way to compare rows; a longer bar carries more of the model.`,
    table(["Kernel", "Weight"], kernels.toSorted((a, b) => b.weight - a.weight).map((kernel) =>
      [kernel.name, bar(kernel.weight, largest, percent(kernel.weight))])));
}

function confusionCard({ classes, confusion }) {
  if (classes.length > MOST_CONFUSION_CLASSES) {
    return card("Accuracy by class", "Recall is the share of a class that was found; precision, the share of its predictions that were right.",
      table(["Class", "Rows", "Recall", "Precision"], classes.map((c) => [String(c.label), count(c.rows), percent(c.recall), percent(c.precision)])));
  }
  const cell = (number, row, column) => {
    const node = el("td", {}, number ? count(number) : "·");
    const strength = number ? 8 + (37 * number) / classes[row].rows : 0;
    node.style.background = `color-mix(in srgb, var(--${row === column ? "accent" : "bad"}) ${strength}%, transparent)`;
    return node;
  };
  const label = (scope) => ({ label }) => el("th", { scope }, String(label));
  return card("Confusion matrix", "Each row is a true class and each column a prediction, so counts off the diagonal are mistakes.",
    el("div.scroll", { tabIndex: 0 }, el("table.confusion", {},
      el("thead", {}, el("tr", {}, el("td"), classes.map(label("col")), el("th", {}, "Recall"))),
      el("tbody", {}, confusion.map((counts, row) => el("tr", {},
        label("row")(classes[row]), counts.map((number, column) => cell(number, row, column)), el("td", {}, percent(classes[row].recall))))),
    )));
}
