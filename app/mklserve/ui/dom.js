// Building blocks. Strings only ever become text nodes, so users' text cannot become markup.

import { askForKey } from "./api.js";
import { worded } from "./words.js";

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || ["role", "list"].includes(key)) node.setAttribute(key, value);
    else node[key] = value;
  }
  return fill(node, ...children);
}

// A control that is drawn again under the same label keeps the keyboard's focus.
export function fill(node, ...children) {
  const label = node.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(3)) if (child != null && child !== false) fragment.append(child);
  node.replaceChildren(fragment);
  if (label) node.querySelector(`[aria-label="${CSS.escape(label)}"]`)?.focus({ preventScroll: true });
  return node;
}

export const hint = (text) => el("p.hint", {}, text);
export const card = (title, howToRead, ...body) =>
  el("section.card", {}, el("h2", {}, title), howToRead && hint(howToRead), body);
export const badge = (text, kind = text) => el(`span.badge.${kind}`, {}, text);
export const button = (label, onclick, kind = "plain") => el(`button.${kind}`, { type: "button", onclick }, label);
export const loading = (text) => el("p.loading", { role: "status" }, text);
export const field = (label, control) => el("label", {}, label, control);
export const folded = (title, ...body) => el("details", {}, el("summary", {}, title), el("div.stack", {}, body));

// Each is one of the server's notices, or a text of the page's own.
export function notices(some = []) {
  const text = (each) => (each.code ? worded(each) : each);
  const routine = some.filter((each) => each.routine);
  return el("div.notices", {},
    some.filter((each) => !each.routine).map((each) => el("p.notice", {}, text(each))),
    routine.length > 0 && folded("What was done", routine.map((each) => hint(text(each)))));
}

// A page that shows a want of the key is drawn again once a key is accepted.
export function failure({ message, status, notice, about }) {
  const waysOut = {
    401: [" ", button("Enter the key", () => askForKey())],
    403: [" ", el("a", { href: "#/predict" }, "Predict with it"), ", or change the key above."],
  };
  return el(`p.notice.error${status in waysOut ? ".wants-key" : ""}`, { role: "alert" }, about && `${about}: `, worded(notice ?? { finding: message }), waysOut[status]);
}

// `options` are pairs of a value and its label.
export function choice(options, selected, onChoose, properties = {}) {
  const select = el("select", properties, options.map(([value, label]) => el("option", { selected: value === selected }, label)));
  select.onchange = () => onChoose(options[select.selectedIndex][0]);
  return select;
}

export function tickBox(label, checked, onToggle) {
  return el("input", { type: "checkbox", checked, "aria-label": label, onchange: ({ target }) => onToggle(target.checked) });
}

// On a phone, each row becomes a block that is headed by its first cell.
export function table(header, rows, kind = "cards") {
  const row = ([first, ...others]) => el("tr", {}, el("th", { scope: "row" }, first),
    others.map((cell, column) => el("td", header[column + 1]?.length ? { "data-label": header[column + 1] } : {}, cell)));
  const head = el("thead", {}, el("tr", {}, header.map((title) => el("th", { scope: "col" }, title))));
  return el(`div.scroll.${kind}`, { tabIndex: 0 }, el("table", {}, head, el("tbody", {}, rows.map(row))));
}

export function bar(value, largest, text) {
  const filled = el("i");
  filled.style.width = `${(100 * Math.max(0, value)) / (largest > 0 ? largest : 1)}%`;
  return el("div.bar", {}, el("b", {}, text), el("span", {}, filled));
}

export function pager(offset, size, total, onTurn) {
  const turn = (label, to) => el("button", { type: "button", "aria-label": label, disabled: to < 0 || to >= total, onclick: () => onTurn(to) }, label);
  const [first, last, all] = [offset + 1, Math.min(offset + size, total), total].map((number) => number.toLocaleString("en"));
  return total > size && el("div.row", {}, turn("Previous", offset - size), turn("Next", offset + size), hint(`${first} to ${last} of ${all}`));
}

export function dropZone(title, note, onFiles, size = "small") {
  const input = el("input", { type: "file", multiple: true, "aria-label": title });
  input.onchange = () => {
    const files = [...input.files];
    input.value = ""; // So that the same file can be chosen again once it is mended.
    if (files.length) onFiles(files);
  };
  const zone = el(`label.drop.${size}`, {}, el("strong", {}, title), el("span.hint", {}, note), input);
  input.ondragenter = () => zone.classList.add("over");
  input.ondragleave = input.ondrop = () => zone.classList.remove("over");
  return zone;
}

// Shows `waiting` in `area` while `work` runs, then what it returns or why it failed. `work` may
// call its argument with the share that it has uploaded.
export async function attempt(area, waiting, work) {
  const marker = loading(waiting);
  const uploaded = (share) => fill(marker, share < 1 ? [`Uploading, ${Math.floor(100 * share)}%`, el("progress", { value: share })] : waiting);
  fill(area, marker);
  const result = await work(uploaded).catch(failure);
  if (marker.parentNode !== area) return; // A later attempt has taken over.
  fill(area, result);
}

// Calls `refresh` every few seconds until `signal` aborts, and shows in `area` why it failed.
export async function keepFresh(area, signal, refresh, seconds = () => 3) {
  await new Promise((resolve) => setTimeout(resolve, 1000 * seconds()));
  if (signal.aborted) return;
  const error = document.hidden ? null : await refresh().then(() => null, (error) => error);
  fill(area, error && failure(error));
  if (error?.status !== 401) keepFresh(area, signal, refresh, seconds);
}

export function save(name, blob) {
  const link = el("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function copyButton(label, text) {
  const copy = el("button", { type: "button", "aria-label": `Copy ${label}` }, "Copy");
  copy.onclick = async () => {
    // The clipboard is closed to a page that is not on localhost or HTTPS.
    getSelection().selectAllChildren(text);
    const done = navigator.clipboard ? await navigator.clipboard.writeText(text.textContent).then(() => true, () => false) : false;
    copy.textContent = done ? "Copied" : "Selected: press Ctrl+C";
    setTimeout(() => (copy.textContent = "Copy"), 2500);
  };
  return copy;
}
