// Building blocks. Strings only ever become text nodes, so users' text cannot become markup.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") node.setAttribute(key, value);
    else node[key] = value;
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child != null && child !== false));
  return node;
}

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const count = (number) => number.toLocaleString("en");
export const titleOf = (model) => model.name ?? model.id;

export const hint = (text) => el("p.hint", {}, text);
export const card = (title, howToRead, ...body) =>
  el("section.card", {}, el("h2", {}, title), howToRead && hint(howToRead), body);
export const figure = (label, value, note) => el("div.card", {}, hint(label), el("strong", {}, value), hint(note));
export const badge = (status) => el(`span.badge.${status}`, {}, status);
export const loading = (text) => el("p.loading", { role: "status" }, text);
export const notices = (texts) => texts.map((text) => el("p.notice", {}, text));
export const failure = (message) => el("p.notice.error", { role: "alert" }, message);
export const field = (label, control) => el("label", {}, label, control);

export function choice(options, selected) {
  return el("select", {}, options.map((value) => el("option", { value, selected: value === selected }, value)));
}

export function table(header, rows) {
  const cells = (tag, values) => el("tr", {}, values.map((value) => el(tag, {}, value)));
  const body = el("tbody", {}, rows.map((row) => cells("td", row)));
  return el("div.scroll", { tabIndex: 0 }, el("table", {}, el("thead", {}, cells("th", header)), body));
}

export function bar(value, largest, text, kind = "first") {
  const filled = el("i");
  filled.style.width = `${(100 * Math.max(0, value)) / (largest > 0 ? largest : 1)}%`;
  return el(`div.bar.${kind}`, {}, el("b", {}, text), el("span", {}, filled));
}

export function dropZone(title, note, onFile, size = "large") {
  const input = el("input", { type: "file" });
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // So that the same file can be chosen again once it is mended.
    if (file) onFile(file);
  };
  const zone = el(`label.drop.${size}`, {}, el("strong", {}, title), el("span.hint", {}, note), input);
  input.ondragenter = () => zone.classList.add("over");
  input.ondragleave = input.ondrop = () => zone.classList.remove("over");
  return zone;
}

// Shows `waiting` in `area` while `work` runs, then what it returns or why it failed.
export async function attempt(area, waiting, work) {
  const marker = loading(waiting);
  fill(area, marker);
  const result = await work().catch((error) => failure(error.message));
  if (marker.parentNode === area) fill(area, result); // Unless a later attempt has taken over.
}

export function save(name, blob) {
  const link = el("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
