// From files to a queued model.

import { get, modelPath, post, send } from "./api.js";
import { columnsCard } from "./columns.js";
import { attempt, bar, button, card, choice, dropZone, el, failure, field, fill, folded, hint, notices, table } from "./dom.js";
import { readingOptions } from "./reading.js";
import { Study } from "./study.js";
import { count, counted, stem } from "./words.js";

const EXAMPLES = { "breast-cancer": "Breast cancer (3 views)", wine: "Wine", iris: "Iris" };
const ROLES = [["file", "labels"], ["view_files", "a view"], ["gene_sets", "gene sets"], ["holdout_file", "test rows"]];
const TESTS = [["nested", "nested cross-validation"], ["quick", "quick, but optimistic"], ...[10, 20, 30].map((n) => [n / 100, `hold out ${n}%`])];
const TESTS_BESIDE_A_FILE = [["nested", "the test rows, and nested cross-validation"], ["quick", "the test rows"]];
const PROMOTIONS = [["always", "always"], ["if_better", "only if not worse"], ["never", "never"]];
const SHOWN_BY_CONTROLS = ["target_guessed", "view_file_joined", "view_file_partly_joined"];
const MOST_NESTED_CELLS = 2e6; // Beyond this it takes minutes, and a holdout is large enough.

export async function trainPage(datasetId, signal) {
  const { algorithm, types } = (await get("openapi.json")).components.schemas.TrainRequest.properties;
  const known = { algorithms: algorithm.enum, types: types.additionalProperties.enum };
  const area = el("div.stack");
  const status = el("div");
  let study;

  function begin(next) {
    study?.discard();
    study = next;
    fill(area, studyForm(study, known));
  }
  function beginWith(files) {
    const next = new Study();
    next.add(files);
    begin(next);
  }
  const example = (name) => attempt(status, "Loading…", async () => beginWith([new File([await send("GET", `examples/${name}.csv`)], `${name}.csv`)]));
  signal.addEventListener("abort", () => study?.discard());
  if (datasetId) begin(await storedStudy(datasetId));

  return el("div.stack", {},
    el("h1", {}, "Train a classifier"),
    el("p.intro", {}, "Give it one table with a label column, or a table of labels and a file for each view. It tunes itself, and tells you which views matter."),
    el("section.card", {},
      dropZone("Drop the files of a study, or choose them", "CSV, Excel, AnnData, GEO, GCT, MATLAB, Parquet and more", beginWith, "large"),
      el("div.row", {}, hint("Or try an example:"), Object.entries(EXAMPLES).map(([name, label]) => button(label, () => example(name)))),
      status),
    area,
  );
}

// With the choices of its last model, among the newest thousand.
async function storedStudy(id) {
  const [dataset, { models }] = await Promise.all([get(`datasets/${encodeURIComponent(id)}`), get("models?light=true&limit=1000")]);
  const last = models.find(({ dataset_id }) => dataset_id === id);
  return Study.of(dataset, last && (await get(modelPath(last.id))).request);
}

function studyForm(study, known) {
  const [files, reading, findings, roles, classes, starting] = Array.from({ length: 6 }, () => el("div.stack"));
  const columns = columnsCard(study, known.types, reread);
  const train = el("button.primary", {}, "Train");
  const name = el("input", { maxLength: 100, oninput: () => (study.training.name = name.value) });
  const test = el("div");
  const form = el("form.stack", { hidden: true, onsubmit });
  let turn = 0;
  let settled = Promise.resolve();
  let problem = null;

  // Only the latest reading is shown, whichever ends last.
  function load(work) {
    const own = ++turn;
    form.ariaBusy = "true";
    fill(starting);
    settled = attempt(reading, "Reading…", async (onProgress) => {
      const outcome = await work(onProgress).catch((error) => error);
      if (own !== turn) return;
      problem = outcome instanceof Error ? outcome : outcome.problem && Object.assign(new Error(outcome.problem), { notice: outcome.notices.at(-1) });
      if (!(outcome instanceof Error)) study.dataset = outcome;
      show();
    });
  }
  function upload() {
    showFiles();
    load(async (onProgress) => {
      const dataset = await study.upload(onProgress);
      if (!study.hasChoices) return dataset;
      study.dataset = dataset;
      return study.preview();
    });
  }
  function reread() {
    if (study.dataset) load(() => study.preview());
    else upload();
  }

  function showFiles() {
    const joins = new Map(study.dataset?.view_files.map((join) => [join.name, join]));
    const describe = (join) => `${counted(join.columns, "column")} · ${count(join.matched)} matched · ${count(join.lacking)} lacking this view · ${count(join.unlabelled)} unlabelled`;
    const rows = study.files.map((entry) => {
      const { name } = entry.file;
      const join = entry.role === "view_files" && joins.get(stem(name));
      joins.delete(stem(name));
      const role = choice(ROLES, entry.role, (chosen) => upload(study.setRole(entry, chosen)), { "aria-label": `Role of ${name}` });
      const remove = button("Remove", () => upload((study.files = study.files.filter((other) => other !== entry))));
      const size = entry.role === "file" && study.dataset && `${counted(study.dataset.n_rows, "row")}, read as ${study.dataset.read.format}`;
      return [name, study.files.length > 1 ? role : "table", join ? describe(join) : size || "–", study.files.length > 1 && remove];
    });
    if (study.isStored) rows.push([study.dataset.name ?? study.dataset.id, "stored", counted(study.dataset.n_rows, "row"), ""]);
    fill(files, table(["File", "Holds", "Samples", ""], [...rows, ...[...joins.values()].map((join) => [join.name, "a view", describe(join), ""])]));
  }

  function show() {
    const { dataset, training } = study;
    showFiles();
    form.hidden = !dataset;
    form.ariaBusy = null;
    train.disabled = Boolean(problem);
    const shown = dataset?.notices.filter(({ code }) => !SHOWN_BY_CONTROLS.includes(code));
    fill(findings, problem && failure(problem), !problem && notices(shown));
    if (!dataset) return;
    name.value = training.name ??= stem(dataset.name ?? "").replace(/[/\\]/g, "-").replace(/^[.\s]+/, "").slice(0, 100);
    if (!test.firstChild && (dataset.n_rows > 3000 || dataset.n_rows * dataset.columns.length > MOST_NESTED_CELLS)) training.test = 0.2;
    const [tests, current] = study.holdout ? [TESTS_BESIDE_A_FILE, training.test === "nested" ? "nested" : "quick"] : [TESTS, training.test];
    fill(test, field("Test by", choice(tests, current, (chosen) => (training.test = chosen))));
    const own = dataset.own_columns.map((column) => [column, column]);
    const role = (label, key, none, detected) => field(label, choice([[null, none], ...own], study.roles[key] ?? detected ?? null,
      (chosen) => reread((study.roles[key] = chosen)), { "aria-label": label }));
    fill(roles, el("div.fields", {},
      role("Target", "target", "detect", dataset.target), role("Sample id", "id_column", "detect", dataset.id_column), role("Groups", "group_column", "none")));
    const largest = Math.max(...dataset.class_counts.map(({ rows }) => rows));
    fill(classes, dataset.class_counts.length > 0 && table(["Class", "Rows"], dataset.class_counts.map(({ label, rows }) => [String(label), bar(rows, largest, count(rows))]), "short"));
    columns.update();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (starting.querySelector(".loading")) return;
    attempt(starting, "Checking the request…", async (onProgress) => {
      await settled;
      if (problem) throw problem;
      const model = await post("train", study.request(), onProgress);
      study.isStored = true;
      location.hash = `#/models/${model.id}`;
    });
  }

  const setting = (label, key, options) => field(label, choice(options, study.training[key], (chosen) => (study.training[key] = chosen)));
  fill(form,
    card("What to learn", "If a patient, an animal or a batch has several rows, choose its column as the groups. Otherwise the accuracy will be too high.", roles, classes),
    columns.node,
    card("Training", null,
      el("div.fields", {}, field("Model name", name), test),
      folded("More options", el("div.fields", {},
        setting("Take over the name", "promote", PROMOTIONS), setting("Algorithm", "algorithm", known.algorithms.map((value) => [value, value])))),
      el("div.row", {}, train), starting));
  reread();
  return [
    card("Files", null, files,
      !study.isStored && dropZone("Add files", "Views, gene sets or test rows", (added) => upload(study.add(added))),
      readingOptions(study.read, reread), reading, findings),
    form,
  ];
}
