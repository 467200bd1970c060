// Predicting from a file or a form.

import { form, post } from "./api.js";
import { attempt, bar, card, count, dropZone, el, field, hint, notices, percent, save, table } from "./dom.js";

const MOST_FIELDS = 60;
const MOST_PREVIEWED = 10;

export function predictCard(model, probabilities) {
  const result = el("div.stack", { "aria-live": "polite" });
  const predict = (body, view) => attempt(result, "Predicting…", async () => view(await post("predict", body)));
  const fromFile = (file) => predict(form({ model_id: model.id, file, probabilities }), (reply) => manyRows(reply, file.name));
  const inputs = model.columns.slice(0, MOST_FIELDS).map((name) =>
    [name, el("input", model.column_types[name] ? {} : { type: "number", step: "any" })]);
  const onsubmit = (event) => {
    event.preventDefault();
    const record = Object.fromEntries(inputs.map(([name, input]) => [name, input.value || null]));
    predict({ model_id: model.id, records: [record], probabilities }, oneRow);
  };
  const fits = inputs.length > 0 && model.columns.length <= MOST_FIELDS;
  return card("Predict", "Columns are matched by name, and an empty cell counts as missing.",
    dropZone("Drop a file of new rows", "One prediction for each row", fromFile, "small"),
    fits && el("details", { open: inputs.length <= 12 }, el("summary", {}, "Or type one row"),
      el("form.stack", { onsubmit },
        el("div.fields", {}, inputs.map(([name, input]) => field(name, input))),
        el("div.row", {}, el("button.primary", {}, "Predict")))),
    result,
  );
}

function oneRow({ classes, predictions, probabilities }) {
  const ranked = probabilities?.[0].map((chance, index) => [classes[index], chance]).sort((a, b) => b[1] - a[1]);
  return [
    el("p.lead", {}, "Prediction: ", el("strong", {}, String(predictions[0]))),
    ranked && table(["Class", "Probability"], ranked.slice(0, MOST_PREVIEWED).map(([label, chance]) => [String(label), bar(chance, 1, percent(chance))])),
  ];
}

function manyRows(reply, fileName) {
  const { predictions, probabilities } = reply;
  const download = () => save(`${fileName.replace(/\..*/, "")}-predictions.csv`, new Blob([toCsv(reply)], { type: "text/csv" }));
  return [
    notices(reply.warnings ?? []),
    el("div.row", {}, el("p.grow", {}, `Predicted ${count(predictions.length)} rows.`), el("button.primary", { onclick: download }, "Download CSV")),
    table(["Row", "Prediction", "Probability"], predictions.slice(0, MOST_PREVIEWED).map((label, row) =>
      [count(row + 1), String(label), percent(probabilities && Math.max(...probabilities[row]))])),
    predictions.length > MOST_PREVIEWED && hint("The download has the rest."),
  ];
}

function toCsv({ classes, predictions, probabilities }) {
  const header = ["prediction", ...(probabilities ? classes.map((label) => `probability_${label}`) : [])];
  const rows = predictions.map((label, row) => [label, ...(probabilities?.[row] ?? [])]);
  // The byte order mark makes Excel read UTF-8.
  return `\ufeff${[header, ...rows].map((row) => row.map(csvCell).join(",")).join("\r\n")}\r\n`;
}

function csvCell(value) {
  if (typeof value !== "string") return String(value);
  // A spreadsheet would run "=1+1". A signed number or a lone sign cannot be a formula.
  const formula = /^[=+\-@\t\r]/.test(value) && !/^[-+]*[\d.]*(e[-+]?\d+)?$/.test(value);
  return `"${formula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
