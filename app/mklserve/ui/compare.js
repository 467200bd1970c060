// A few models side by side.

import { get, modelPath } from "./api.js";
import { bar, card, el, table } from "./dom.js";
import { modelLink } from "./model.js";
import { count, percent, when, within } from "./words.js";

export async function comparePage(ids) {
  const entries = await Promise.all(ids.map((id) => Promise.all([get(modelPath(id)), get(`${modelPath(id)}/report`)])));
  const row = (label, cell) => [label, ...entries.map(([model, report]) => cell(model, report))];
  const accuracy = (found) => (found ? within(found) + (found.seen_by_tuning || found.seen_by_training ? ", optimistic" : "") : "–");
  const header = () => row("", modelLink);
  const views = new Set(entries.flatMap(([, report]) => report.views.map(({ name }) => name)));
  const importance = (name) => (_, report) => {
    const share = report.views.find((view) => view.name === name)?.importance;
    return share == null ? "–" : bar(share, 1, (100 * share).toFixed(1));
  };
  const sideBySide = (rows) => table(header(), rows, "wide");
  return el("div.stack", {},
    el("h1", {}, "Compare models"),
    card("Results", "Where the 95% intervals overlap widely, the difference may be luck. Each model was tested on its own data.", sideBySide([
      row("Cross-validated accuracy", (_, report) => accuracy(report.cross_validation)),
      row("Holdout accuracy", (_, report) => accuracy(report.holdout)),
      row("Baseline", (_, report) => percent((report.holdout ?? report.cross_validation)?.baseline)),
      row("Target", (model) => model.target),
      row("Rows × columns", (model) => `${count(model.n_rows)} × ${count(model.columns.length)}`),
      row("Algorithm", (model) => model.algorithm),
      row("Created", (model) => when(model.created_at)),
    ])),
    views.size > 1 && card("Importance of each view", "The points of accuracy that it earns on unseen rows.",
      sideBySide([...views].map((name) => row(name, importance(name))))),
  );
}
