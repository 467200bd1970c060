// Finding more of one class, at the price of false alarms.

import { get, modelPath, post } from "./api.js";
import { attempt, button, choice, el, field, fill, folded, hint } from "./dom.js";
import { percent } from "./words.js";

// `costs` gives those that the chosen share calls for. `onChange` is told when they change.
export function operatingPoint(model, onChange) {
  const outcome = el("div.stack");
  const share = el("input", { type: "number", min: 1, max: 99.9, step: "any", value: 90, onchange: update });
  let [label, costs, turn] = [null, undefined, 0];

  function update() {
    const own = ++turn;
    costs = undefined;
    onChange();
    if (label === null) return fill(outcome);
    attempt(outcome, "Looking it up…", async () => {
      if (!share.value || !share.checkValidity()) throw new Error("Give a share between 1 and 99.9.");
      const report = await get(`${modelPath(model.id)}/report?sensitivity=${share.valueAsNumber / 100}`);
      const point = (report.cross_validation ?? report.holdout)?.operating_points?.find((each) => each.label === label)?.by_costs;
      if (!point) throw new Error("No rows of that class were tested, so nothing tells how to find it.");
      if (own === turn) costs = point.costs;
      return described(point);
    });
  }

  function described({ sensitivity, interval, specificity, costs }) {
    const keep = () => attempt(outcome, "Starting…", async () => {
      const { id } = await post("train", { like: model.id, costs, name: model.name ?? undefined });
      location.hash = `#/models/${id}`;
    });
    return [
      el("p", {}, `On unseen rows that found ${percent(sensitivity)} of ${label} (${interval.map(percent).join(" to ")}), with false alarms in ${percent(1 - specificity)} of the others. The predictions and the test below now do the same.`),
      model.dataset_id && el("div.row", {}, button("Train again, and keep this", keep), hint("The new model answers every program so.")),
    ];
  }

  const classes = choice([[null, "none"], ...model.classes.map((each) => [each, String(each)])], null, (chosen) => update((label = chosen)));
  const node = folded("Find more of one class", el("div.fields", {}, field("Class to find", classes), field("Share of it to find (%)", share)), outcome);
  return { node, costs: () => costs };
}
