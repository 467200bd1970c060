// One model: its progress while it trains, then its report and what can be done with it.

import { get, modelPath, namePath, post, send } from "./api.js";
import { attempt, badge, button, copyButton, el, failure, fill, folded, hint, notices, save } from "./dom.js";
import { succession } from "./names.js";
import { operatingPoint } from "./operating.js";
import { predictCard } from "./predict.js";
import { adaptCard, driftCard, evaluateCard } from "./retest.js";
import { snippetCards } from "./snippets.js";
import { targetOf, titleOf, when } from "./words.js";

const STAGES = { searching: "Searching for the best kernels and parameters", fitting: "Fitting on all rows", "nested evaluation": "Testing on rows that each fit has not seen" };

export const isActive = (model) => ["queued", "running"].includes(model.status);
export const modelLink = (model) => el("a", { href: `#/models/${model.id}` }, titleOf(model));

export async function modelPage(reference, signal) {
  const model = await get(modelPath(reference));
  const page = el("div.stack");
  if (isActive(model)) watch(page, model, signal);
  else fill(page, await ended(model));
  return page;
}

export async function confirmAndDelete(models) {
  const ids = models.map(({ id }) => id);
  const states = await Promise.all([...new Set(models.map(({ name }) => name))].filter(Boolean).map((name) => get(namePath(name)).catch(() => null)));
  const pinned = states.find((state) => state?.pinned && ids.includes(state.model_id));
  if (pinned) throw new Error(`The name '${pinned.name}' is pinned to ${pinned.model_id}. Unpin it on the page Names first.`);
  const effects = states.filter((state) => state && !state.pinned && ids.includes(state.model_id)).map((state) => succession(state, ids));
  if (!confirm([`Delete ${models.map(titleOf).join(", ")}? This cannot be undone.`, ...effects].join(" "))) return false;
  const failures = [];
  for (const id of ids) await send("DELETE", modelPath(id)).catch((error) => error.status === 404 || failures.push(error.message));
  if (failures.length) throw new Error(failures.join(" "));
  return true;
}

function heading(model, actions = {}) {
  const status = el("div");
  const action = (label, work, kind) => button(label, () => attempt(status, "Working…", work), kind);
  const remove = async () => {
    if (await confirmAndDelete([model])) location.hash = "#/models";
  };
  return el("div.heading", {},
    el("div.row", {}, el("h1", {}, model.name ?? model.id), badge(model.status),
      Object.entries(actions).map(([label, work]) => action(label, work)), action("Delete", remove, "danger")),
    hint(`Predicts ${targetOf(model)} · ${model.id} · ${model.imported ? "imported " : ""}${when(model.created_at)}`),
    status,
  );
}

async function watch(page, model, signal) {
  const stage = el("p", { role: "status" });
  const progress = el("progress", { max: 1, "aria-label": "Training progress" });
  const Cancel = async () => void (await post(`${modelPath(model.id)}/cancel`));
  fill(page, heading(model, { Cancel }), el("section.card", {}, stage, progress, hint("You can leave this page; training goes on.")));
  while (isActive(model) && !signal.aborted) {
    page.querySelector(".badge").replaceWith(badge(model.status));
    stage.textContent = model.status === "queued" ? "Waiting for a worker…" : `${STAGES[model.stage] ?? (model.stage?.includes("waiting") ? "Waiting for a worker" : "Training")}…`;
    progress.value = model.progress;
    try {
      model = await get(`${modelPath(model.id)}?wait=0.5`);
    } catch (error) {
      if (error.status < 500) return fill(page, failure(error));
      stage.textContent = `${error.message} Trying again…`;
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
  if (!signal.aborted) await attempt(page, "Loading the results…", () => ended(model));
}

async function ended(model) {
  if (model.status !== "ready") {
    const why = model.error ? failure(new Error(model.error)) : el("p", {}, "Training was cancelled.");
    return [heading(model), el("div.card.empty", {}, why, el("a.button", { href: `#/again/${model.id}` }, "Train another"))];
  }
  const path = modelPath(model.id);
  const [file, inputs, name] = await Promise.all([send("GET", `${path}/report.html`), get(`${path}/inputs`), model.name && get(namePath(model.name))]);
  // The server has escaped every text in it, and this page's policy runs no inline script.
  const report = new DOMParser().parseFromString(await file.text(), "text/html");
  const methods = report.querySelector("#methods");
  methods.after(el("div.row", {}, copyButton("the methods", methods)));
  const [answers, evidence] = ["#answers", "#evidence"].map((part) => report.querySelector(part));
  const testing = evaluateCard(model, inputs, () => point.costs());
  // Answers that were given under another threshold no longer hold.
  const point = operatingPoint(model, () => [predicting, testing].forEach((each) => each.querySelectorAll(".stack[aria-live]").forEach((answer) => fill(answer))));
  const predicting = predictCard(model, inputs, point);
  return [
    heading(model, {
      "Predict with it": async () => void predicting.querySelector("input[type=file]").focus(),
      ...(!model.imported && { "Train again": async () => void (location.hash = `#/again/${model.id}`) }),
      "Download report": async () => save(`${model.name ?? model.id}-report.html`, file),
      "Save for joblib": async () => save(`${model.name ?? model.id}.joblib`, await send("GET", `${path}/export?format=joblib`)),
      Export: async () => save(`${model.name ?? model.id}.npz`, await send("GET", `${path}/export`)),
    }),
    name && notices(standing(model, name)),
    answers,
    evidence,
    predicting,
    testing,
    inputs.columns.length > 0 && driftCard(model, inputs),
    inputs.columns.length > 0 && adaptCard(model, inputs),
    folded("The same in curl and Python", el("div.grid", {}, snippetCards(model, inputs))),
  ];
}

function standing({ id, promotion }, name) {
  const decided = promotion && (promotion.promoted ? promotion.rule === "if_better" : name.model_id !== id);
  return [
    decided && `${promotion.promoted ? "It took over" : "It did not take over"} its name. ${promotion.reason}`,
    name.model_id !== id && `The name stands for ${name.model_id ? `another model, ${name.model_id}` : "no model"}. The page Names can change that.`,
  ].filter(Boolean);
}
