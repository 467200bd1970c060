// Choosing the algorithm and its kernels.

import { button, choice, el, field, fill, folded, hint, table } from "./dom.js";

const MODES = [["auto", "chosen by cross-validation"], ["paper", "the paper's 21 Gaussians"], ["own", "my own list"]];
const WITH_WIDTHS = ["rbf", "laplacian", "exponential", "chi2"];
const ALGORITHMS = {
  auto: "Tries Conv-MKL and SMSD-MKL, and keeps the better.",
  "conv-mkl": "Conv-MKL divides each kernel by the tail sum of its eigenvalues, and then learns the weights.",
  "smsd-mkl": "SMSD-MKL charges each kernel for its tail sum, and so can drop some altogether.",
};
const numbersIn = (text) => text.split(/[\s,;]+/).filter(Boolean).map((word) => (Number.isNaN(Number(word)) ? word : Number(word)));

export function kernelsCard(study, { algorithms, kernelTypes }, reread) {
  const { training } = study;
  const [about, listing] = [hint(""), el("div.stack")];
  const isOwn = () => Array.isArray(training.kernels);
  const change = (kernels) => reread(draw((training.kernels = kernels)));
  let views = [];

  function row(spec, at) {
    const label = (what) => ({ "aria-label": `${what} of kernel ${at + 1}` });
    const put = (next) => change(training.kernels.with(at, next));
    const { type, width, gamma, view, ...rest } = spec;
    const widths = el("input", { value: [width ?? []].flat().join(", "), placeholder: gamma ? `gamma ${gamma}` : "0.5, 2", ...label("Widths") });
    // Not drawn again, or the control that the user has just clicked would vanish.
    widths.onchange = () => reread(Object.assign(spec, { gamma: undefined, width: widths.value.trim() ? numbersIn(widths.value) : undefined }));
    const retype = (chosen) => put(WITH_WIDTHS.includes(chosen) && WITH_WIDTHS.includes(type) ? { ...spec, type: chosen } : { type: chosen, view });
    const scopes = [[undefined, views.length ? "each view" : "all columns"], ...[...new Set([...views, view ?? []].flat())].map((name) => [name, name])];
    return [
      [choice(kernelTypes.map((name) => [name, name]), type, retype, label("Type")), Object.keys(rest).length > 0 && hint(JSON.stringify(rest).slice(0, 120))],
      WITH_WIDTHS.includes(type) ? widths : "–",
      choice(scopes, view, (chosen) => put({ ...spec, view: chosen, columns: undefined }), label("View")),
      el("button", { type: "button", onclick: () => change(training.kernels.toSpliced(at, 1)), disabled: training.kernels.length < 2, ...label("Remove the row") }, "Remove"),
    ];
  }

  function draw() {
    about.textContent = ALGORITHMS[training.algorithm] ?? "One of the baselines that the paper compares with.";
    fill(listing, isOwn() && [
      table(["Type", "Widths", "View", ""], training.kernels.map(row)),
      hint("A width is a multiple of the mean distance between rows. Several widths give a kernel each."),
      el("div.row", {}, button("Add a kernel", () => change([...training.kernels, { type: "linear" }]))),
    ]);
  }

  function update() {
    const found = study.answer?.views.map(({ name }) => name) ?? [];
    if (found.length && String(found) !== String(views)) draw((views = found));
  }

  const mode = choice(MODES, isOwn() ? "own" : training.kernels, (chosen) => change(chosen === "own" ? [{ type: "rbf", width: [0.5, 2] }] : chosen), { "aria-label": "Kernels" });
  const algorithm = choice(algorithms.map((name) => [name, name]), training.algorithm, (chosen) => reread(draw((training.algorithm = chosen))));
  const node = folded("Algorithm and kernels", el("div.fields", {}, field("Algorithm", algorithm), field("Kernels", mode)), about, listing);
  node.open = training.kernels !== "auto";
  draw();
  return { node, update };
}
