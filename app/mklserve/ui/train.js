// From a file to a queued model.

import { form, get, post, send } from "./api.js";
import { attempt, bar, card, choice, count, dropZone, el, field, figure, hint, notices, table } from "./dom.js";

const algorithms = (await get("/openapi.json")).components.schemas.TrainRequest.properties.algorithm.enum;
const EXAMPLES = { "breast-cancer": "Breast cancer (3 views)", wine: "Wine", iris: "Iris" };
const READ_OPTIONS = {
  decimal: ["Decimal mark", { point: ".", comma: "," }],
  delimiter: ["Delimiter", { comma: ",", semicolon: ";", tab: "\t", space: " " }],
  header: ["Header row", { yes: true, no: false }],
  day_first: ["Dates", { "day first": true, "month first": false }],
};
const MOST_SHOWN = 2000;

export async function trainPage() {
  const area = el("div.stack");
  const controls = Object.entries(READ_OPTIONS).map(([name, [label, values]]) => ({
    name, label, values, select: choice(["detect", ...Object.keys(values)]),
  }));
  let lastSource = null;

  function load(source) {
    lastSource = source;
    const read = Object.fromEntries(controls.map(({ name, values, select }) => [name, values[select.value]]));
    return attempt(area, "Reading the file…", async () =>
      datasetView(area, await post("datasets", form({ file: await source(), spec: JSON.stringify({ read }) }))),
    );
  }
  for (const { select } of controls) select.onchange = () => lastSource && load(lastSource);
  const example = (name) => async () => new File([await (await send("GET", `examples/${name}.csv`)).blob()], `${name}.csv`);

  return el("div.stack", {},
    el("h1", {}, "Train a classifier"),
    el("p.lead", {}, "Give it a table with a label column. It tunes itself, and tells you which groups of columns matter."),
    el("section.card", {},
      dropZone("Drop a file here, or choose one", "CSV, Excel, Parquet, LIBSVM, ARFF, JSON or npz", (file) => load(() => file)),
      el("div.row", {}, hint("Or try an example:"),
        Object.entries(EXAMPLES).map(([name, label]) => el("button", { onclick: () => load(example(name)) }, label))),
      el("details", {}, el("summary", {}, "Reading options"),
        el("div.fields", {}, controls.map(({ label, select }) => field(label, select)))),
    ),
    area,
  );
}

function datasetView(area, dataset) {
  const columns = dataset.columns.slice(0, MOST_SHOWN).map((column) => ({
    ...column,
    box: el("input", { type: "checkbox", checked: !column.left_out, "aria-label": `Use ${column.name}` }),
  }));
  const used = dataset.columns.length - dataset.dropped_columns.length;
  const largest = Math.max(...dataset.class_counts.map(({ rows }) => rows));
  return [
    el("div.figures", {},
      figure("Rows", count(dataset.n_rows), `read as ${dataset.read.format}`),
      dataset.kernels.length
        ? figure("Kernels", count(dataset.kernels.length), "precomputed")
        : figure("Columns", count(used), `${count(dataset.dropped_columns.length)} left out`),
      figure("Classes", count(dataset.class_counts.length), dataset.target ? `of ${dataset.target}` : "choose a target"),
    ),
    notices(dataset.warnings.filter((text) => !text.startsWith("No target was named"))),
    trainForm(area, dataset, columns),
    el("div.grid", {},
      card("Columns", "How each was read. Untick one to leave it out.",
        table(["Use", "Name", "Type", "Missing"], columns.map((c) =>
          [c.box, c.name, c.left_out ? `${c.type} (${c.left_out})` : c.type, count(c.missing)]))),
      card("Classes", "How many rows each has.",
        table(["Label", "Rows"], dataset.class_counts.map(({ label, rows }) => [String(label), bar(rows, largest, count(rows))]))),
    ),
  ];
}

function trainForm(area, dataset, columns) {
  const target = choice([dataset.target ?? "", ...columns.map(({ name }) => name)]);
  const retry = el("button", { onclick: () => attempt(area, "", async () => datasetView(area, dataset)) }, "Back");
  target.onchange = async () => {
    const path = `datasets/${dataset.id}?target=${encodeURIComponent(target.value)}`;
    await attempt(area, "Reading the file…", async () => datasetView(area, await get(path)));
    (area.querySelector("select") ?? area.appendChild(el("div", {}, retry)).firstChild).focus();
  };
  const suggestion = (dataset.name ?? "").replace(/\..*/, "").replace(/[/\\]/g, "-").slice(0, 100);
  const name = el("input", { value: suggestion, maxLength: 100 });
  const algorithm = choice(algorithms);
  const holdout = choice(["none", "10%", "20%", "30%"]);
  const suggested = Object.entries(dataset.suggested_views).map(([view, globs]) => `${view} = ${globs.join(", ")}`);
  const views = el("textarea", { rows: Math.max(2, suggested.length), value: suggested.join("\n"), placeholder: "genes = gene_*" });
  const status = el("div");

  async function start() {
    const changed = (wanted) => columns.filter((c) => c.box.checked === wanted && Boolean(c.left_out) === wanted).map((c) => c.name);
    const model = await post("train", {
      dataset_id: dataset.id,
      target: target.value,
      name: name.value.trim() || undefined,
      algorithm: algorithm.value,
      holdout: parseInt(holdout.value, 10) / 100 || undefined,
      views: parseViews(views.value),
      keep: changed(true),
      drop: changed(false),
    });
    location.hash = `#/models/${model.id}`;
  }
  const onsubmit = (event) => {
    event.preventDefault();
    if (!status.querySelector(".loading")) attempt(status, "Checking the request…", start);
  };
  return el("form.card", { onsubmit },
    el("h2", {}, "What to learn"),
    el("div.fields", {}, field("Target", target), field("Model name", name), field("Algorithm", algorithm), field("Hold out for testing", holdout)),
    !dataset.kernels.length && [
      field("Views", views),
      hint(`${suggested.length ? "Suggested from the columns' prefixes. " : "Optional. "}Write one view on each line, as name = columns or patterns. Each gets its own kernels and importance.`),
    ],
    el("div.row", {}, el("button.primary", { disabled: !dataset.target }, "Train")),
    status,
  );
}

function parseViews(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const entries = lines.map((line) => {
    const [, name, columns] = line.match(/^([^=]+)=(.+)$/) ?? [];
    if (!name) throw new Error(`Write each view as name = columns, unlike "${line}".`);
    return [name.trim(), columns.split(",").map((column) => column.trim()).filter(Boolean)];
  });
  return entries.length ? Object.fromEntries(entries) : undefined;
}
