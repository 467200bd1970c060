// Sending files of new rows to a model.

import { form } from "./api.js";
import { attempt, dropZone, el, fill } from "./dom.js";
import { readingOptions } from "./reading.js";
import { stem } from "./words.js";

// A file that is called as one of the model's views is that view. Without `inputs`, any but the first is.
function uploadsOf(files, inputs) {
  const isView = (file, index) => (inputs ? inputs.view_files.includes(stem(file.name)) || (files.length > 1 && /\.cls$/i.test(file.name) && !inputs.view_files.length) : index > 0);
  const uploads = files.map((file, index) => [isView(file, index) ? "view_files" : "file", file]);
  if (uploads.filter(([field]) => field === "file").length < 2) return uploads;
  const views = inputs.view_files.length ? `Call each view's file as in training: ${inputs.view_files.join(", ")}.` : "This model takes one file.";
  throw new Error(`Only one file can be the table of samples. ${views}`);
}

// `work` is given a function from further options to the request's body, the files, and a way to tell its progress.
export function rowsDrop(title, inputs, result, work) {
  const options = el("div");
  const note = inputs?.view_files.length ? `One file for each view: ${inputs.view_files.slice(0, 8).join(", ")}` : "Columns are matched by name";
  function begin(files) {
    const read = {}; // Options that suited one file must not pass to the next.
    const body = (spec) => form(uploadsOf(files, inputs), { ...spec, read });
    const run = async () => {
      await attempt(result, "Working…", async (onProgress) => work(body, files, onProgress));
      result.scrollIntoView({ block: "nearest" });
    };
    fill(options, readingOptions(read, run));
    run();
  }
  return [dropZone(title, note, begin), options];
}
