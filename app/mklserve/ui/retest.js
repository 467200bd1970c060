// A model on new rows: how well it does, and whether they have moved.

import { modelPath, post } from "./api.js";
import { badge, bar, card, el, hint, notices, table } from "./dom.js";
import { rowsDrop } from "./rows.js";
import { count, counted, percent } from "./words.js";

const MOST_COLUMNS = 15;

function retestCard(title, about, dropTitle, path, inputs, show) {
  const result = el("div.stack", { "aria-live": "polite" });
  const work = async (body, _, onProgress) => show(await post(path, body({ allow_absent_views: true, on_error: "skip" }), onProgress));
  return card(title, about, rowsDrop(dropTitle, inputs, result, work), result);
}

export function evaluateCard(model, inputs) {
  return retestCard("Test on new labelled rows", `They need the column ${model.target}.`, "Drop labelled rows", `${modelPath(model.id)}/evaluate`, inputs, (found) => [
    el("p.lead", {}, el("strong", {}, percent(found.accuracy)), ` accuracy on ${counted(found.rows, "row")}`),
    hint(`The 95% interval is ${found.interval.map(percent).join(" to ")}. Always answering the commonest class gives ${percent(found.baseline)}.`),
    notices(found.notices),
    table(["Class", "Rows", "Recall", "Precision"], found.classes.map((c) => [String(c.label), count(c.rows), percent(c.recall), percent(c.precision)]), "short"),
  ]);
}

export function driftCard(model, inputs) {
  return retestCard("Has the data moved?", "Compares new rows with those of training. No labels are needed.", "Drop recent rows", `${modelPath(model.id)}/drift`, inputs, (found) => {
    const moved = found.columns.filter(({ drifted }) => drifted).length;
    return [
      el("p.lead", {}, el("b", { className: moved ? "bad" : "" }, moved ? `${counted(moved, "column has", "columns have")} drifted.` : "No drift was found.")),
      hint(`Of ${counted(found.rows, "row")}, ${percent(found.unfamiliar_share)} are unlike the training rows; about 1% is usual.`),
      notices(found.notices),
      table(["Column", "Shift", "Drift in"], found.columns.slice(0, MOST_COLUMNS).map((c) => [c.name, bar(c.shift, 1, c.shift.toFixed(2)), c.drifted ? badge(c.sign, "drifted") : "–"]), "short"),
      table(["Class", "Predicted", "In training"], found.classes.map((c) => [String(c.label), percent(c.predicted), percent(c.training)]), "short"),
    ];
  });
}
