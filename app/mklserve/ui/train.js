// From files to a queued model.

import { get, modelPath, send } from "./api.js";
import { askingCard } from "./asking.js";
import { columnsCard } from "./columns.js";
import { attempt, bar, button, card, choice, dropZone, el, failure, field, fill, hint, notices, table, tickBox } from "./dom.js";
import { EXAMPLES, exampleFiles } from "./examples.js";
import { readingOptions } from "./reading.js";
import { Study } from "./study.js";
import { count, counted, stem, worded } from "./words.js";

const ROLES = [["file", "labels"], ["view_files", "a view"], ["gene_sets", "gene sets"], ["holdout_file", "test rows"]];
const INDEPENDENT = Symbol("no groups");
const SHOWN_BY_CONTROLS = ["view_file_joined", "view_file_partly_joined", "counts_detected", "intensities_detected", "signals_detected", "target_guessed"];

// The study that is being filled in. It waits while the user looks at other pages.
let draft = null;

function replaceDraft(next) {
  draft?.discard();
  draft = next;
}

// A page that the browser keeps for Back still needs its upload.
addEventListener("pagehide", ({ persisted }) => persisted || replaceDraft(null));

addEventListener("beforeunload", (event) => draft?.files.length && event.preventDefault());

// `load` gives a study to start from.
export async function trainPage(load, signal) {
  const { TrainRequest, KernelSpec } = (await get("openapi.json")).components.schemas;
  const { algorithm, types } = TrainRequest.properties;
  const known = { algorithms: algorithm.enum, types: types.additionalProperties.enum, kernelTypes: KernelSpec.properties.type.enum };
  const [area, status] = [el("div.stack"), el("div")];
  const fetched = async ({ name, path }) => new File([await send("GET", path)], name);
  const example = (names) => attempt(status, "Loading…", async () => beginWith(await Promise.all(exampleFiles(names).map(fetched))));
  const opening = el("section.card", {},
    dropZone("Drop the files of a study, or choose them", "CSV, Excel, AnnData, MuData, GEO, GCT, MATLAB, Parquet and more", beginWith, "large"),
    el("div.row", {}, hint("Or try an example:"), Object.entries(EXAMPLES).map(([label, names]) => button(label, () => example(names)))),
    status);
  const startOver = button("Start over", () => {
    history.replaceState(null, "", "#/");
    show(replaceDraft(null));
  });

  function show() {
    startOver.hidden = !draft;
    fill(area, draft ? studyForm(draft, known, signal) : opening);
  }
  function beginWith(files) {
    replaceDraft(new Study());
    show(draft.add(files));
  }
  if (load && draft?.address !== location.hash) {
    const loaded = Object.assign(await load(), { address: location.hash });
    const isDraft = draft && !draft.isKept && loaded.stored && [draft.stored?.id, draft.testRows?.id].includes(loaded.stored.id);
    if (!isDraft) replaceDraft(loaded);
  }
  show();
  return el("div.stack", {},
    el("div.row", {}, el("h1", {}, "Train a classifier"), startOver),
    el("p.intro", {}, "Give it one table with a label column, or a table of labels and a file for each view. It tunes itself, and tells you which views matter."),
    area,
  );
}

const datasetOf = (id) => get(`datasets/${encodeURIComponent(id)}`);

// With the choices of its last model, among the newest thousand.
export async function storedStudy(id) {
  const { models } = await get("models?light=true&limit=1000");
  const last = models.find(({ dataset_id }) => dataset_id === id);
  return last ? studyOfModel(last.id) : Study.of(await datasetOf(id));
}

export async function studyOfModel(id) {
  const { dataset_id, request, files } = await get(modelPath(id));
  const unlessDeleted = (error) => (error.status === 404 ? null : Promise.reject(error));
  return Study.of(dataset_id ? await datasetOf(dataset_id).catch(unlessDeleted) : null, request, files);
}

function filesTable(study, onChange) {
  const joins = new Map(study.plain?.view_files.map((join) => [join.name, join]));
  const describe = (join) => [
    `${counted(join.columns, "column")} · ${count(join.matched)} matched · ${count(join.lacking)} lacking this view · ${count(join.unlabelled)} unlabelled`,
    hint(`Joined on “${join.column}” and ${join.file_column == null ? "this file's header" : `this file's “${join.file_column}”`}.`),
  ];
  const rows = study.files.map((entry) => {
    const { name } = entry.file;
    const join = entry.role === "view_files" && joins.get(stem(name));
    joins.delete(stem(name));
    const role = choice(ROLES, entry.role, (chosen) => onChange(study.setFileRole(entry, chosen)), { "aria-label": `Role of ${name}` });
    const remove = Object.assign(button("Remove", () => onChange(study.remove(entry))), { ariaLabel: `Remove ${name}` });
    const size = entry.role === "file" && study.plain && `${counted(study.plain.n_rows, "row")}, read as ${study.plain.read.format}`;
    return [name, study.files.length > 1 ? role : "table", join ? describe(join) : size || "–", remove];
  });
  const stored = (dataset, holds) => dataset && !study.files.length && rows.push([dataset.name ?? dataset.id, holds, counted(dataset.n_rows, "row"), ""]);
  stored(study.stored, "labels");
  stored(study.testRows, "test rows");
  return table(["File", "Holds", "Samples", ""], [...rows, ...[...joins.values()].map((join) => [join.name, "a view", describe(join), ""])]);
}

function wantedFiles(study, reread) {
  const lacking = study.lackingFiles;
  if (!study.files.length) return notices([`Add ${lacking.join(", ") || "the data"} to train. Your choices are kept.`]);
  return [notices([`The last model also had ${lacking.join(", ")}. Add those too.`]), el("div.row", {}, button("Go on without them", () => reread((study.earlierFiles = []))))];
}

function studyForm(study, known, signal) {
  const [files, reading, findings, roles, classes, starting] = Array.from({ length: 6 }, () => el("div.stack"));
  const train = el("button.primary", {}, "Train");
  const obstacle = el("p.bad.grow");
  const columns = columnsCard(study, known.types, reread);
  const asking = askingCard(study, known, reread, el("div.row", {}, train, obstacle), starting);
  const form = el("form.stack", { hidden: true, onsubmit });
  // Enter in a field that changes the preview confirms that field, and starts no training.
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !event.target.matches("input:not([type=checkbox])") || !event.target.onchange) return;
    event.preventDefault();
    event.target.dispatchEvent(new Event("change"));
  };
  // Made once, so that a preview which ends meanwhile takes none of its digits.
  const horizon = el("input", { type: "number", step: "any", min: 0, value: study.design.horizon ?? "", "aria-label": "Horizon" });
  horizon.onchange = () => {
    const typed = horizon.valueAsNumber || undefined;
    if (typed !== study.design.horizon) reread((study.design.horizon = typed));
  };
  let targetValues = []; // From the refusal that asks which of them means censored.
  let turn = 0;
  let settled = Promise.resolve();
  let problem = null;

  // Only the latest reading is shown, whichever ends last.
  function reread() {
    const own = ++turn;
    form.ariaBusy = "true";
    fill(starting);
    settled = attempt(reading, "Reading…", async (onProgress) => {
      const isComplete = (study.stored || study.files.length) && !study.lackingFiles.length;
      const error = isComplete ? await study.examine(() => own === turn, onProgress).catch((error) => error) : null;
      if (own !== turn) return;
      const { answer } = study;
      problem = error ?? (answer?.problem && Object.assign(new Error(answer.problem), { notice: answer.notices.at(-1) }));
      show();
    });
  }
  function upload() {
    study.discard();
    form.hidden = true;
    fill(files, filesTable(study, upload));
    reread();
  }

  function show() {
    const { plain, answer } = study;
    fill(files, filesTable(study, upload));
    form.hidden = !plain;
    form.ariaBusy = null;
    train.disabled = Boolean(problem);
    fill(obstacle, problem && `It cannot start yet. ${worded(problem.notice ?? { finding: problem.message })}`);
    const guessed = plain?.notices.filter(({ code }) => code === "target_guessed");
    const waysOn = el("div.row", {}, button("Try again", reread), plain && button("Forget my choices", () => reread(study.forgetChoices())));
    fill(findings, problem ? [failure(problem), waysOn] : notices(answer?.notices.filter(({ code }) => !SHOWN_BY_CONTROLS.includes(code) && !code.startsWith("tied_by"))));
    if (!plain && !problem) fill(findings, wantedFiles(study, reread));
    if (!plain) return;
    const own = plain.own_columns.map((column) => [column, column]);
    const { design } = study;
    if (problem?.notice?.code.startsWith("censored_")) targetValues = problem.notice.fields.labels;
    const censored = [design.censored ?? []].flat();
    const tickCensored = (value) => (on) => {
      const chosen = on ? [...censored, value] : censored.filter((other) => other !== value);
      reread((design.censored = chosen.length ? chosen : undefined));
    };
    const offered = [...new Set([...targetValues, ...censored, ...(problem?.notice?.code === "target_blank" ? [""] : [])])];
    const censoring = study.roles.duration_column && offered.length > 0 && el("div.row", {}, "No event was seen:", offered.map((value) =>
      el("label.check", {}, tickBox(`No event: ${value}`, censored.includes(value), tickCensored(value)), value === "" ? "(empty)" : String(value))));
    // What was detected is named in the first option, so that choosing it again changes nothing.
    const role = (label, key, none, more = []) => {
      const found = !study.roles[key] && plain[key];
      const chosen = key === "group_column" && design.split === "random" ? INDEPENDENT : (study.roles[key] ?? null);
      const onChoose = (name) => reread(name === INDEPENDENT ? study.declareIndependent() : study.choose(key, name));
      const gone = study.roles[key] != null && !plain.own_columns.includes(chosen) ? [[chosen, `${String(chosen)} (not found)`]] : [];
      return field(label, choice([[null, found ? `${found} (detected)` : none], ...more, ...gone, ...own], chosen, onChoose, { "aria-label": label }));
    };
    const tie = answer?.notices.find(({ code }) => code.startsWith("tied_by"));
    fill(roles,
      el("div.fields", {}, role("Target", "target", "detect"), role("Sample id", "id_column", "detect"),
        role("Groups", "group_column", "detect", [[INDEPENDENT, "none: the rows are independent"]])),
      tie && notices([tie]),
      el("div.fields", {}, role("Test on later rows by", "time_column", "none"), role("Time to the event", "duration_column", "none"),
        study.roles.duration_column && field("Horizon", horizon)),
      censoring,
      guessed.map(({ finding, fields }) => (fields.aside ? notices([finding]) : hint(finding))));
    const largest = Math.max(...plain.class_counts.map(({ rows }) => rows));
    fill(classes, plain.class_counts.length > 0 && table(["Class", "Rows"], plain.class_counts.map(({ label, rows }) => [String(label), bar(rows, largest, count(rows))]), "short"));
    columns.update();
    asking.update();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (starting.querySelector(".loading")) return;
    attempt(starting, "Checking the request…", async (onProgress) => {
      await settled;
      if (problem) throw problem;
      const model = await study.train(onProgress);
      if (draft === study) draft = null;
      if (signal.aborted) return;
      history.replaceState(null, "", `#/again/${model.id}`); // So that Back finds these choices.
      location.hash = `#/models/${model.id}`;
    });
  }

  fill(form,
    card("What to learn", "Rows of one patient, animal or batch are kept together in every test. They are looked for, unless you choose their column as the groups.", roles, classes),
    columns.node, asking.node);
  reread();
  return [
    card("Files", null, files,
      dropZone("Add files", study.files.length ? "Views, gene sets or test rows" : "In place of these, with the same choices", (added) => upload(study.add(added))),
      readingOptions(study.read, () => (study.testFile ? upload() : reread())), reading, findings),
    form,
  ];
}
