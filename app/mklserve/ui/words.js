// How numbers, models and the API's messages are worded on the page.

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
export const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const shortId = (id) => id.slice(0, 6);
export const titleOf = (model) => (model.name ? `${model.name} · ${shortId(model.id)}` : model.id);
export const accuracyOf = ({ holdout_accuracy: held, cv_accuracy, optimistic }) => {
  const marks = [held != null && "holdout", optimistic && "optimistic"].filter(Boolean);
  return percent(held ?? cv_accuracy) + (marks.length ? ` (${marks.join(", ")})` : "");
};
export const within = (found) => `${percent(found.accuracy)} (${found.interval.map(percent).join(" to ")})`;

// As the server names a view: rna.v2 for rna.v2.csv.gz.
export const stem = (name) => name.replace(/\.(gz|zip)$/i, "").replace(/(?<=.)\.[a-z][a-z0-9]{0,7}$/i, "");

export const READ_LABELS = {
  delimiter: "Delimiter", decimal: "Decimal mark", header: "Header row", day_first: "Dates", encoding: "Encoding",
  sheet: "Sheet", missing: "Missing values", transpose: "Samples are", format: "Format",
};

// The API names its fields. Here the user has controls for them.
const CONTROLS = [
  [/set read\.missing to \[\]/g, "set “Missing values” to “only empty cells”, under Reading options"],
  [/read\.day_first to true or false/g, "read.day_first"],
  [/read\.(\w+)/g, (name, field) => (READ_LABELS[field] ? `“${READ_LABELS[field]}” (Reading options)` : name)],
  [/list it in keep/g, "tick it under Columns"],
  [/list it in drop/g, "untick it under Columns"],
  [/say so in types/g, "set its type under Columns"],
  [/Set target to choose another/g, "“Target” chooses another"],
  [/\bgroup_column\b/g, "“Groups”"],
  [/\bid_column\b/g, "“Sample id”"],
  [/Send it as gene_sets, beside the table/g, "Add it beside a table, as “gene sets”"],
  [/\bgene_sets\b/g, "gene sets"],
  [/\bview_files\b/g, "view files"],
  [/Add y; or send a file of labels, such as a \.cls, as file, and this as a view file/g, "Add a file of labels, such as a .cls"],
  [/^(name|target|holdout): /g, ""],
];

// What stands in quotes is the user's own text, and stays.
export function inPlainWords(message) {
  const reword = (text) => CONTROLS.reduce((so, [pattern, words]) => so.replace(pattern, words), text);
  return message.split(/((?<!\w)'[^']*')/).map((part, index) => (index % 2 ? part : reword(part))).join("");
}
