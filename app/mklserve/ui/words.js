// How numbers, models and the API's messages are worded on the page.

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
export const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const shortId = (id) => id.slice(0, 6);
export const titleOf = (model) => (model.name ? `${model.name} · ${shortId(model.id)}` : model.id);
// Only the design was recorded for a model of an earlier release.
export const holdsFor = ({ holds_for, cv_design }) => holds_for ?? (cv_design?.tie && (cv_design.tie.kind === "time" ? "on later rows" : "on new subjects"));
export const accuracyOf = (model) => {
  const { holdout_accuracy: held, cv_accuracy, optimistic, adapted_from } = model;
  const marks = [held != null && "test rows", optimistic && "optimistic", adapted_from && "before it was adapted"].filter(Boolean);
  return [percent(held ?? cv_accuracy), holdsFor(model), marks.length && `(${marks.join(", ")})`].filter(Boolean).join(" ");
};
export const targetOf = ({ target, horizon, request }) => ((horizon ?? request?.horizon) ? `${target} by ${horizon ?? request.horizon}` : target);
export function duration(seconds) {
  if (seconds < 10) return "a few seconds";
  const [size, unit] = seconds < 90 ? [10 * Math.round(seconds / 10), "second"] : seconds < 5400 ? [Math.round(seconds / 60), "minute"] : [Math.round(seconds / 3600), "hour"];
  return `roughly ${counted(size, unit)}`;
}
export const within = (found) => `${percent(found.accuracy)} (${found.interval.map(percent).join(" to ")})`;

// As the server names a view: rna.v2 for rna.v2.csv.gz.
export const stem = (name) => name.replace(/\.(gz|zip)$/i, "").replace(/(?<=.)\.[a-z][a-z0-9]{0,7}$/i, "");

export const READ_LABELS = {
  delimiter: "Delimiter", decimal: "Decimal mark", header: "Header row", day_first: "Dates", encoding: "Encoding",
  sheet: "Sheet", missing: "Missing values", transpose: "Samples are", long: "Long table", format: "Format", layer: "AnnData layer",
  value: "Long table's values",
};

// The API's remedies name its fields. Here the user has controls, which are found by a notice's code.
const reading = (field) => `“${READ_LABELS[field]}” (Reading options)`;
const TICK = "To use a column anyway, tick it under Columns.";
const GROUPS = "Choose the subjects' column as “Groups”.";
const ANYWAY = "“Values far out of range” can overrule that.";
const REMEDIES = {
  encoding_guessed: `If that is garbled, set ${reading("encoding")}.`,
  encoding_wrong: `Set ${reading("encoding")}.`,
  sheet_guessed: `${reading("sheet")} picks another.`,
  long_table: `If each row is a sample, set ${reading("long")} to “no”.`,
  long_table_faulty: `If each row is a sample, set ${reading("long")} to “no”.`,
  rows_ragged: `Quote any cell that holds the delimiter, or set ${reading("delimiter")}.`,
  orientation_unknown: `Set ${reading("transpose")}.`,
  decimal_mark_unknown: `Set ${reading("decimal")}.`,
  point_in_doubt: `Set ${reading("decimal")}: to the comma if it marks thousands.`,
  decimal_marks_differ: `Set ${reading("decimal")}.`,
  date_order_unknown: `Set ${reading("day_first")}.`,
  date_orders_differ: `Set ${reading("day_first")}.`,
  not_all_dates: `Empty such cells, or list them in ${reading("missing")}.`,
  label_means_missing: `If it is a class, set ${reading("missing")} to “only empty cells”.`,
  label_may_be_no_class: `If such rows are no samples or have no label, list it in ${reading("missing")}.`,
  labels_are_subtotals: `Remove them, or list those labels in ${reading("missing")}.`,
  dataset_unknown: "It was deleted. Add its files again.",
  target_guessed: "“Target” chooses another.",
  target_unclear: "Choose it as “Target”.",
  target_is_duration: "Choose that as “Target” and this as “Time to the event”, and give a horizon.",
  target_is_event: "Choose it as “Time to the event”, and give a horizon. If it is known beforehand, give it the role “feature” under Columns.",
  ...Object.fromEntries(["censored_unclear", "censored_by_heading", "censored_absent", "target_blank"].map((code) => [code, "Tick what means that beside “No event was seen”."])),
  long_value_unclear: `Name it in ${reading("value")}.`,
  durations_left_out: TICK,
  follow_up_left_out: `To allow for that, choose it as “Time to the event”. ${TICK}`,
  signs_differ: "To take them as they stand, set its type to numeric under Columns.",
  ...Object.fromEntries(["value_out_of_range", "column_out_of_range", "categories_all_unknown", "looks_logged", "looks_unlogged", "few_reads", "counts_without_totals", "views_filled"].map((code) => [code, ANYWAY])),
  cohort_differs: `For a cohort from another platform, use “Adapt to another cohort” below. ${ANYWAY}`,
  no_labels: "Add a file of labels, such as a .cls.",
  file_is_labels: "Add its GCT file as a view.",
  file_is_gene_sets: "Add it beside a table, as “gene sets”.",
  ...Object.fromEntries(["column", "copies", "time", "order"].map((kind) => [`tied_by_${kind}`, "“Groups” overrules that."])),
  join_ids_repeat: `Choose another “Sample id”. ${GROUPS}`,
  join_ambiguous: "“Sample id” names the table's.",
  no_common_id: "“Sample id” names the table's ids, whatever they look like.",
  sheet_columns_unread: "Under Columns, give one the role “feature” to use it, or “covariate” to judge the model against it.",
  groups_assumed: "“Groups” overrules that.",
  layers_unread: `${reading("layer")} picks one of those.`,
  versus_optimistic: "Train it with nested cross-validation.",
  doubtful_columns: "Under Columns, the role “feature” makes one an ordinary column.",
  recoded_left_out: TICK,
  decoys_left_out: TICK,
  split_left_out: TICK,
  identifiers_left_out: TICK,
  constants_left_out: TICK,
  annotations_left_out: TICK,
  no_column_left: TICK,
  target_leak: "If new rows will not have it, untick it under Columns.",
  words_among_numbers: "If those are categories, set its type under Columns.",
};

const CONTROLS = {
  ...Object.fromEntries(Object.keys(READ_LABELS).map((name) => [`read.${name}`, reading(name)])),
  out_of_range: "“Values far out of range”", duration_column: "“Time to the event”", time_column: "“Test on later rows by”",
  group_column: "“Groups”", id_column: "“Sample id”",
};
// Quoted text is the user's own, and stays as it is.
const FIELD = new RegExp(`'[^']*'|\\b(${Object.keys(CONTROLS).join("|").replaceAll(".", "\\.")})\\b`, "g");
const OF_TRAINING = /Columns|“(Groups|Target|Sample id|Time to the event|No event was seen)”/;

// A remedy is shown only on a page that has its control.
export function worded({ code, finding }) {
  const [, section = "", argument] = location.hash.split("/");
  const isTraining = ["", "train", "again"].includes(section);
  const remedy = REMEDIES[code] ?? "";
  const isElsewhere = isTraining ? remedy.includes(ANYWAY) : OF_TRAINING.test(remedy) || (remedy.includes("Adapt") && !argument);
  const text = finding.replace(FIELD, (whole, name) => CONTROLS[name] ?? whole);
  return remedy && !isElsewhere ? `${text} ${remedy}` : text;
}
