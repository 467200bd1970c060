// Sending files of new rows to a model.

import { form } from "./api.js";
import { attempt, choice, dropZone, el, field, fill } from "./dom.js";
import { readingOptions } from "./reading.js";
import { stem } from "./words.js";

const OUT_OF_RANGE = [["refuse", "refuse the rows"], ["missing", "take them as missing"], ["answer", "answer anyway"]];

// The smallest file that is not called as a view comes first, as the table of samples. The server
// knows the others by their features, and that one too if it is a view after all.
function ordered(files, inputs) {
  const isView = ({ name }) => inputs?.view_files.includes(stem(name)) || (files.length > 1 && /\.cls$/i.test(name) && !inputs?.view_files.length);
  const [first, ...others] = files.toSorted((a, b) => isView(a) - isView(b) || a.size - b.size || a.name.localeCompare(b.name));
  return [[isView(first) ? "view_files" : "file", first], ...others.map((file) => ["view_files", file])];
}

// `work` is given a function from further options to the request's body, the files, and a way to tell its progress.
// A change to one of `controls` sends the files again.
export function rowsDrop(title, inputs, result, work, ...controls) {
  const options = el("div");
  const note = inputs?.view_files.length ? `One file for each view: ${inputs.view_files.slice(0, 8).join(", ")}` : "Columns are matched by name";
  function begin(dropped) {
    const uploads = ordered(dropped, inputs);
    const files = uploads.map(([, file]) => file);
    const read = {}; // Options that suited one file must not pass to the next.
    let out_of_range = "refuse";
    const body = (spec) => form(uploads, { ...spec, read, out_of_range });
    const run = async () => {
      await attempt(result, "Working…", async (onProgress) => work(body, files, onProgress));
      result.scrollIntoView({ block: "nearest" });
    };
    for (const control of controls) control.onchange = run;
    const far = choice(OUT_OF_RANGE, out_of_range, (chosen) => run((out_of_range = chosen)), { "aria-label": "Values far out of range" });
    fill(options, el("div.fields", {}, field("Values far out of range", far)), readingOptions(read, run));
    run();
  }
  return [dropZone(title, note, begin), options];
}
