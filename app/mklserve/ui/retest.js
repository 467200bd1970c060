// A model on new rows: how well it does, and whether they have moved.

import { modelPath, post } from "./api.js";
import { attempt, badge, bar, button, card, el, field, hint, notices, table } from "./dom.js";
import { rowsDrop } from "./rows.js";
import { accuracyOf, count, counted, percent } from "./words.js";

const FEWEST_COLUMNS = 15;
const LENIENT = { allow_absent_views: true, on_error: "skip" };
const called = (files) => files.map(({ name }) => name).join(", ");

// `costs` gives those of the threshold that is in use, if any.
export function evaluateCard(model, inputs, costs) {
  const result = el("div.stack", { "aria-live": "polite" });
  const target = el("input", { placeholder: model.target });
  async function work(body, files, onProgress) {
    const found = await post(`${modelPath(model.id)}/evaluate`, body({ ...LENIENT, costs: costs(), target: target.value.trim() || undefined }), onProgress);
    const before = (model.holdout_accuracy ?? model.cv_accuracy) != null && !costs() && ` In training it was ${accuracyOf(model)}.`;
    return [
      el("p.lead", {}, el("strong", {}, percent(found.accuracy)), ` accuracy on ${counted(found.rows, "row")} of ${called(files)}.`, before),
      hint(`The 95% interval is ${found.interval.map(percent).join(" to ")}. Always answering the commonest class gives ${percent(found.baseline)}.`),
      costs() && hint("These figures use the threshold that was chosen above."),
      notices(found.notices),
      table(["Class", "Rows", "Recall", "Precision"], found.classes.map((c) => [String(c.label), count(c.rows), percent(c.recall), percent(c.precision)]), "short"),
    ];
  }
  return card("Test on new labelled rows", null, el("div.fields", {}, field("Column of the labels", target)), rowsDrop("Drop labelled rows", inputs, result, work, target), result);
}

export function driftCard(model, inputs) {
  const result = el("div.stack", { "aria-live": "polite" });
  const range = (ends) => ends?.map((end) => end.toLocaleString("en", { maximumSignificantDigits: 4, useGrouping: false })).join(" to ") ?? "–";
  async function work(body, files, onProgress) {
    const found = await post(`${modelPath(model.id)}/drift`, body(LENIENT), onProgress);
    const moved = found.columns.filter(({ drifted }) => drifted).length;
    const rows = found.columns.slice(0, Math.max(moved, FEWEST_COLUMNS)).map((c) =>
      [c.name, c.drifted ? badge(c.sign, "drifted") : "–", range(c.training_range), range(c.new_range), bar(c.shift, 1, c.shift.toFixed(2))]);
    return [
      el("p.lead", {}, el("b", { className: found.drifted ? "bad" : "" }, moved ? `${counted(moved, "column has", "columns have")} drifted.` : found.drifted ? "Many rows cannot be read." : "No drift was found.")),
      hint(`Of ${counted(found.rows, "row")} of ${called(files)}, ${percent(found.unfamiliar_share)} are unlike the training rows; about 1% is usual. A range holds the middle 90% of the rows.`),
      model.adapted_from && hint("Training's ranges are shown on the scale of the cohort that this model was adapted to."),
      notices(found.notices),
      table(["Column", "Drift in", "In training", "Now", "Shift"], rows),
      table(["Class", "Predicted", "In training"], found.classes.map((c) => [String(c.label), percent(c.predicted), percent(c.training)]), "short"),
    ];
  }
  return card("Has the data moved?", "Compares new rows with those of training. No labels are needed.", rowsDrop("Drop recent rows", inputs, result, work), result);
}

export function adaptCard(model, inputs) {
  const result = el("div.stack", { "aria-live": "polite" });
  const name = el("input", { maxLength: 100 });
  // Each call stores a model, so only the button makes one.
  const offer = async (body, files) => el("div.fields", {}, field("Name of the new model (optional)", name),
    el("div", {}, button(`Adapt to ${called(files)}`, () => attempt(result, "Adapting…", (onProgress) => adapt(body, files, onProgress)), "primary")));
  async function adapt(body, files, onProgress) {
    const adapted = await post(`${modelPath(model.id)}/adapt`, body({ name: name.value.trim() || undefined }), onProgress);
    return el("p", {}, el("a", { href: `#/models/${adapted.id}` }, "A new model"), ` reads the scale of ${called(files)}. Its accuracy there is not known: open it, and use “Test on new labelled rows”.`);
  }
  return card("Adapt to another cohort", "For rows from another platform, with a similar mix of classes. No labels are needed.", rowsDrop("Drop the cohort", inputs, result, offer), result);
}
