// Code that runs as it stands. A model that came from files is trained again from them, under no
// name, so that nothing which is being served changes. Any other is asked about a usual row.

import { hasKey } from "./api.js";
import { copyButton, el, hint } from "./dom.js";
import { EXAMPLES, exampleFiles } from "./examples.js";

const MOST_INLINE_CELLS = 200;
const base = () => new URL(".", location).href.replace(/\/$/, "");
const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const upload = (field, name) => `-F ${shell(`${field}=@"${name.replace(/["\\]/g, "\\$&")}"`)}`;
const spec = (fields) => `--form-string ${shell(`spec=${JSON.stringify(fields)}`)}`;
const command = (...parts) => parts.flat().filter(Boolean).join(" \\\n  ");

function python(value) {
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (value === null || typeof value === "boolean") return { null: "None", true: "True", false: "False" }[value];
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, item]) => `${python(key)}: ${python(item)}`).join(", ")}}`;
}

const keywords = (fields) => Object.entries(fields).filter(([, value]) => value != null).map(([name, value]) => `${name}=${python(value)}`);

function fromFiles({ request, files }, curl) {
  const { dataset_id, name, promote, like, ...options } = request;
  const views = Object.values(files.view_files);
  const rows = [upload("file", files.file), views.map((view) => upload("view_files", view))];
  const others = ["gene_sets", "holdout_file"].filter((field) => files[field]).map((field) => upload(field, files[field]));
  const view_files = views.length ? views : null;
  const training = keywords({ view_files, gene_sets: files.gene_sets, holdout_data: files.holdout_file, ...options });
  const examples = Object.values(EXAMPLES).map(exampleFiles).find(([first]) => first.name === files.file) ?? [];
  const key = hasKey() ? ', headers={"Authorization": f"Bearer {os.environ[\'MKLSERVE_API_KEY\']}"}' : "";
  // A file that is there already is the user's own, and is never written to.
  const fetching = examples.flatMap(({ name, path }) => [
    `if not Path(${python(name)}).exists():`,
    `    Path(${python(name)}).write_bytes(httpx.get(${python(`${base()}/${path}`)}${key}).raise_for_status().content)`,
  ]);
  return {
    imports: examples.length ? [...(key ? ["import os"] : []), "from pathlib import Path", "", "import httpx"] : [],
    note: `${examples.length ? "It saves those of the example's files that are not there" : `Run it in the folder of ${files.file}`}. It trains a copy without a name, and predicts the same rows.`,
    curl: [
      ...examples.map(({ name, path }) => `[ -e ${shell(name)} ] || ${curl(path)} --fail -o ${shell(name)}`),
      `id=$(${command(curl("train?wait=3600"), rows.flat(), others, spec(options), `| python3 -c 'import json, sys; r = json.load(sys.stdin); print(r["id"]) if r.get("status") == "ready" else sys.exit(r.get("detail") or r.get("error"))'`)})`,
      command(`[ -n "$id" ] && ${curl("predict")}`, '-F model_id="$id"', rows.flat(), options.read && spec({ read: options.read })),
    ].join("\n\n"),
    python: [
      ...fetching, "model = client.train(", ...[python(files.file), ...training].map((line) => `    ${line},`), ")",
      `found = client.predict(${["model", python(files.file), ...keywords({ view_files, read: options.read })].join(", ")})`,
    ],
  };
}

function fromUsualRow({ id }, { columns, kernels }, curl) {
  const sizes = Object.entries(kernels);
  const fits = columns.length + sizes.reduce((sum, [, size]) => sum + size, 0) <= MOST_INLINE_CELLS;
  const record = Object.fromEntries(columns.map(({ name, example }) => [name, example]));
  const data = sizes.length ? fits && { gram: Object.fromEntries(sizes.map(([name, size]) => [name, [Array(size).fill(0)]])) } : { records: [record] };
  const row = sizes.length ? `{name: [[0.0] * size] for name, size in ${python(kernels)}.items()}`
    : fits ? python(record) : `{c.name: c.example for c in client.inputs(${python(id)}).columns}`;
  return {
    note: sizes.length ? "Replace the zeros by a new sample's kernel values." : "It predicts a usual row with this model.",
    curl: fits && command(curl("predict"), "-H 'Content-Type: application/json'", `-d ${shell(JSON.stringify({ model_id: id, ...data }))}`),
    python: [`row = ${row}`, `found = client.predict(${python(id)}, row)`],
  };
}

// What a program sent from memory was no file, whatever it was called.
const areRealFiles = (files) => files && ![files.file, files.gene_sets, files.holdout_file, ...Object.values(files.view_files)].some((name) => /^frame$|\.view$/.test(name ?? ""));

export function snippetCards(model, inputs) {
  const curl = (path) => `curl -sS ${hasKey() ? '-H "Authorization: Bearer $MKLSERVE_API_KEY" ' : ""}${shell(`${base()}/${path}`)}`;
  const found = areRealFiles(model.files) ? fromFiles(model, curl) : fromUsualRow(model, inputs, curl);
  const program = [...(found.imports ?? []), "from mklserve import Client", "", `client = Client(${python(base())})`, ...found.python, "print(found.predictions)"].join("\n");
  return Object.entries({ curl: found.curl, Python: program }).filter(([, code]) => code).map(([language, code]) => {
    const text = el("pre", { tabIndex: 0, "aria-label": `${language} code` }, code);
    return el("section.card", {}, el("div.row", {}, el("h2", {}, language), copyButton(language, text)), hint(found.note), text);
  });
}
