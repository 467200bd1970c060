// The controls for how a file is read.

import { choice, el, field, folded } from "./dom.js";
import { READ_LABELS } from "./words.js";

const same = (values) => values.map((value) => [value, value]);
const CHOICES = {
  delimiter: [[",", "comma"], [";", "semicolon"], ["\t", "tab"], ["|", "bar"], [" ", "space"]],
  decimal: [[".", "point"], [",", "comma"]],
  header: [[true, "yes"], [false, "no"]],
  day_first: [[true, "day first"], [false, "month first"]],
  transpose: [[false, "rows"], [true, "columns"]],
  long: [[false, "no"]],
  encoding: same(["utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "big5", "euc-kr", "mac-roman"]),
};

const setterOf = (read, onChange) => (name) => (value) => {
  if (value === undefined) delete read[name];
  else read[name] = value;
  onChange();
};
const selectsOf = (names, read, onChange) =>
  names.map((name) => field(READ_LABELS[name], choice([[undefined, "detect"], ...CHOICES[name]], read[name], setterOf(read, onChange)(name))));

// Those that matter to values which are typed.
export const spellingOptions = (read, onChange) => folded("Reading options", el("div.fields", {}, selectsOf(["decimal", "day_first"], read, onChange)));

// Changes `read` in place, then calls `onChange`.
export function readingOptions(read, onChange) {
  const [setter, selects] = [setterOf(read, onChange), selectsOf(Object.keys(CHOICES), read, onChange)];
  const named = Object.entries({ sheet: "the largest", layer: "X", value: "detect" }).map(([name, placeholder]) =>
    field(READ_LABELS[name], el("input", { value: read[name] ?? "", placeholder, onchange: ({ target }) => setter(name)(target.value || undefined) })));
  const words = el("input", { value: read.missing?.join(", ") ?? "", placeholder: "-999, n.d." });
  const wordsField = field("Words for missing", words);
  const typed = () => words.value.split(",").map((word) => word.trim()).filter(Boolean);
  const rule = !read.missing ? "usual" : read.missing.length ? "own" : "none";
  const missing = choice([["usual", "NA, NaN, null, ?"], ["none", "only empty cells"], ["own", "other words…"]], rule, (chosen) => {
    wordsField.hidden = chosen !== "own";
    setter("missing")({ none: [], own: typed() }[chosen]);
  });
  wordsField.hidden = rule !== "own";
  words.onchange = () => setter("missing")(typed());
  return folded("Reading options", el("div.fields", {}, selects, named, field(READ_LABELS.missing, missing), wordsField));
}
