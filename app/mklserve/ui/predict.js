// Predicting from files or from a form.

import { post, send } from "./api.js";
import { attempt, badge, bar, button, card, choice, el, field, fill, hint, notices, pager, save, table } from "./dom.js";
import { spellingOptions } from "./reading.js";
import { rowsDrop } from "./rows.js";
import { count, counted, percent, stem, worded } from "./words.js";

const MOST_FIELDS = 60;
const PAGE = 10;
const COVERAGE = 0.9;
const EITHER_MARK = /^[-+]?[1-9]\d{0,2}[.,]\d{3}$/;
const MOST_EXPLAINED_BYTES = 2e6; // Reasons cost a few predictions each.

function asked(model_id, inputs, explains = true) {
  return {
    model_id, probabilities: inputs?.has_probabilities, coverage: inputs?.has_sets ? COVERAGE : undefined,
    explain: explains && inputs?.columns.length ? 3 : undefined, allow_absent_views: true,
  };
}

export function predictCard(model, inputs, point) {
  const result = el("div.stack", { "aria-live": "polite" });
  const fits = inputs.columns.length > 0 && inputs.columns.length <= MOST_FIELDS && !Object.keys(inputs.kernels).length;
  const ask = (explains) => ({ ...asked(model.id, inputs, explains), costs: point.costs() });
  return card("Predict", null, inputs.has_probabilities && point.node, fileDrop(ask, model.name, inputs, result), result, fits && typedRow(ask, inputs));
}

// All that a key which may only predict can do.
export function predictPage() {
  const [model, result] = [el("input"), el("div.stack", { "aria-live": "polite" })];
  model.oninput = () => fill(result);
  return el("div.stack", {}, el("h1", {}, "Predict"),
    el("section.card", {}, el("div.fields", {}, field("Model name or id", model)), fileDrop(() => asked(model.value.trim()), null, null, result), result));
}

// `ask` gives the request's fields. Several files' predictions are saved under the model's `name`.
function fileDrop(ask, name, inputs, result) {
  const ids = el("input", { placeholder: "detect" });
  async function work(body, files, onProgress) {
    const isSmall = files.reduce((sum, { size }) => sum + size, 0) <= MOST_EXPLAINED_BYTES;
    const spec = { ...ask(isSmall), on_error: "skip", find_ids: true, id_column: ids.value.trim() || undefined };
    if (!spec.model_id) throw new Error("First give the model's name or id.");
    const reply = await post("predict", body(spec), onProgress);
    const download = async () => {
      const csv = await send("POST", "predict", body({ ...spec, model_id: reply.model_id }), { accept: "text/csv" });
      save(`${files.length > 1 ? (name ?? spec.model_id) : stem(files[0].name)}-predictions.csv`, new Blob(["\ufeff", csv], { type: "text/csv" })); // The mark makes Excel read UTF-8.
    };
    return manyRows(reply, download);
  }
  return [rowsDrop("Drop new rows", inputs, result, work, ids), el("div.fields", {}, field("Column of the ids", ids))];
}

function typedRow(ask, inputs) {
  const result = el("div.stack", { "aria-live": "polite" });
  const [record, read] = [new Map(inputs.columns.map(({ name }) => [name, null])), {}];
  function control({ name, categories, example, type }) {
    const set = (value) => fill(result, void record.set(name, value));
    if (categories) return choice([[null, ""], ...categories.map((word) => [word, word])], null, set);
    // As text, so that the model reads 39,1 as it would in a file.
    return el("input", { placeholder: example == null ? "" : `e.g. ${example}`, inputMode: type === "numeric" ? "decimal" : "text", oninput: ({ target }) => set(target.value.trim() || null) });
  }
  async function onsubmit(event) {
    event.preventDefault();
    await attempt(result, "Predicting…", async () => {
      if ([...record.values()].every((value) => value === null)) throw new Error("Fill in at least one value.");
      // In a file one cell's comma tells how to read the next; people who type are less consistent.
      const numbers = inputs.columns.filter(({ type }) => type === "numeric").map(({ name }) => record.get(name) ?? "");
      const twofold = !read.decimal && numbers.some((text) => text.includes(",")) && numbers.find((text) => EITHER_MARK.test(text));
      if (twofold) throw new Error(`In '${twofold}' the mark may stand for decimals or for thousands. Set “Decimal mark” (Reading options).`);
      return oneRow(await post("predict", { ...ask(), read, records: [Object.fromEntries(record)] }));
    });
    result.scrollIntoView({ block: "nearest" });
  }
  return el("details", { open: inputs.columns.length <= 12 }, el("summary", {}, "Or type one row"),
    el("form.stack", { onsubmit },
      el("div.fields", {}, inputs.columns.map((column) => field(column.unit ? `${column.name} (${column.unit})` : column.name, control(column)))),
      spellingOptions(read, () => fill(result)),
      el("div.row", {}, el("button.primary", {}, "Predict")), result));
}

const reasonsOf = (reasons) => reasons.filter(({ effect }) => effect > 0).map(({ column, value }) => `${column} = ${typeof value === "number" ? Number(value.toPrecision(5)) : (value ?? "missing")}`).join("; ");

function oneRow({ classes, predictions, probabilities, sets, reasons, unfamiliar, absent_views, notices: told = [] }) {
  const ranked = probabilities?.[0].map((chance, index) => [classes[index], chance]).sort((a, b) => b[1] - a[1]);
  const doubts = [unfamiliar?.[0] && "This row is unlike the training rows, so trust the answer less.",
    absent_views?.[0].length && `Answered without these views: ${absent_views[0].join(", ")}.`];
  return [
    el("p.lead", {}, "Prediction: ", el("b", {}, String(predictions[0]))),
    notices([...told, ...doubts.filter(Boolean)]),
    sets?.[0].length > 1 && el("p", {}, `To be right ${100 * COVERAGE}% of the time, none of these can be ruled out: ${sets[0].join(", ")}.`),
    reasons && reasonsOf(reasons[0]) && el("p", {}, `Mostly because ${reasonsOf(reasons[0])}.`),
    ranked && table(["Class", "Probability"], ranked.slice(0, PAGE).map(([label, chance]) => [String(label), bar(chance, 1, percent(chance))]), "short"),
  ];
}

function manyRows({ classes, predictions, probabilities, ids, rows, sets, reasons, unfamiliar, absent_views, row_warnings, notices: told = [], errors = [] }, download) {
  const [listing, status] = [el("div.stack"), el("div")];
  const doubts = (row) => [unfamiliar?.[row] && badge("unfamiliar", "drifted"), " ", absent_views?.[row]?.length > 0 && (String(absent_views[row]) === "all" ? "has no values" : `lacks ${absent_views[row].join(", ")}`), " ", row_warnings?.[row]?.join(" ")];
  const columns = [
    [ids ? "Id" : "Row", (row) => String(ids?.[row] ?? rows?.[row] ?? row + 1)],
    ["Prediction", (row) => (predictions[row] === null ? badge("refused", "failed") : String(predictions[row]))],
    probabilities && ["Probability", (row) => percent(probabilities[row]?.[classes.indexOf(predictions[row])])],
    sets && [`Not ruled out at ${100 * COVERAGE}%`, (row) => sets[row]?.join(", ")],
    reasons && ["Mostly because", (row) => reasonsOf(reasons[row] ?? [])],
    (absent_views || row_warnings || unfamiliar?.includes(true)) && ["Doubts", doubts],
  ].filter(Boolean);
  function turn(offset) {
    const some = predictions.slice(offset, offset + PAGE).map((_, row) => columns.map(([, cell]) => cell(offset + row)));
    fill(listing, table(columns.map(([title]) => title), some), pager(offset, PAGE, predictions.length, turn));
  }
  turn(0);
  const strange = unfamiliar?.filter(Boolean).length;
  const unread = errors.slice(0, 3).map(({ row, detail }) => `Row ${row} was not predicted. ${worded({ finding: detail })}`);
  return [
    notices([...told, ...unread, ...(errors.length > 3 ? [`In all, ${count(errors.length)} rows were not predicted.`] : [])]),
    el("div.row", {}, el("p.grow", {}, `Predicted ${counted(predictions.length - errors.length, "row")}.`),
      button("Download CSV", () => attempt(status, "Preparing…", download), "primary")),
    status,
    strange > 0 && hint(`${counted(strange, "row is", "rows are")} unlike the training rows. About 1 in 100 would be by chance.`),
    listing,
  ];
}
