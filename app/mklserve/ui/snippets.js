// The same training and prediction, as curl and as Python.

import { hasKey } from "./api.js";
import { card, el } from "./dom.js";

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function python(value) {
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (value === null || typeof value === "boolean") return { null: "None", true: "True", false: "False" }[value];
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, item]) => `${python(key)}: ${python(item)}`).join(", ")}}`;
}

export function snippetCards(model) {
  const base = new URL(".", location).href.replace(/\/$/, "");
  const { dataset_id: _, ...options } = model.request;
  const curl = hasKey() ? 'curl -H "Authorization: Bearer $MKLSERVE_API_KEY"' : "curl";
  const curlLines = [
    `${curl} ${shell(`${base}/train?wait=600`)} -F file=@data.csv \\`,
    `  --form-string ${shell(`spec=${JSON.stringify(options)}`)}`,
    "",
    `${curl} ${shell(`${base}/predict`)} \\`,
    `  -F model_id=${model.id} -F file=@new.csv`,
  ];
  const pythonLines = [
    "from mklserve import Client",
    "",
    `client = Client(${python(base)})`,
    "model = client.train(",
    '    "data.csv",',
    ...Object.entries(options).map(([name, value]) => `    ${name}=${python(value)},`),
    ")",
    'client.predict(model, "new.csv").predictions',
  ];
  const code = (lines) => el("pre", { tabIndex: 0 }, lines.join("\n"));
  return [card("The same with curl", null, code(curlLines)), card("The same in Python", null, code(pythonLines))];
}
