// A few models side by side.

import { get, modelPath } from "./api.js";
import { bar, card, el, hint, notices, table } from "./dom.js";
import { modelLink } from "./model.js";
import { count, counted, holdsFor, percent, targetOf, titleOf, when, within } from "./words.js";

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
  const [first, ...others] = entries.map(([model]) => model);
  const pairs = await Promise.all(others.map(({ id }) => get(`${modelPath(id)}/versus/${first.id}`).catch((error) => error)));
  const sideBySide = (rows) => table(header(), rows, "wide");
  return el("div.stack", {},
    el("h1", {}, "Compare models"),
    card(`Against ${titleOf(first)}`, "The difference on the samples that both models held out, with its 95% interval. If that includes zero, it may be chance.",
      others.map((model, at) => paired(model, pairs[at]))),
    card("Results", "Each model was tested on its own data.", sideBySide([
      row("Cross-validated accuracy", (_, report) => accuracy(report.cross_validation)),
      row("Accuracy on test rows", (_, report) => accuracy(report.holdout)),
      row("Groups kept whole", (model, report) => {
        const groups = (report.holdout ?? report.cross_validation)?.groups;
        return groups ? `yes, ${count(groups)}${model.request.group_column ? ` by ${model.request.group_column}` : ""}` : "no";
      }),
      row("Baseline", (_, report) => percent((report.holdout ?? report.cross_validation)?.baseline)),
      row("The figure holds", (model) => (model.adapted_from ? "before it was adapted" : (holdsFor(model) ?? "on rows like these"))),
      row("Target", targetOf),
      row("Rows × columns", (model) => `${count(model.n_rows)} × ${count(model.columns.length)}`),
      row("Algorithm", (model) => model.algorithm),
      row("Created", (model) => when(model.created_at)),
    ])),
    views.size > 1 && card("Importance of each view", "The points of accuracy that it earns on unseen rows.",
      sideBySide([...views].map((name) => row(name, importance(name))))),
  );
}

function paired(model, found) {
  if (found instanceof Error) return el("p", {}, modelLink(model), ": ", found.message);
  const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
  const span = ({ difference, interval }, scale, digits) => `${signed(scale * difference, digits)} (${interval.map((end) => signed(scale * end, digits)).join(" to ")})`;
  return [
    el("p", {}, modelLink(model), `: ${span(found.accuracy, 100, 1)} points of accuracy${found.auc ? `, and ${span(found.auc, 1, 3)} in AUC` : ""}.`),
    hint(`On ${counted(found.rows, "sample")}${found.grouped ? ", with groups counted as such" : ""}.`),
    notices(found.notices),
  ];
}
