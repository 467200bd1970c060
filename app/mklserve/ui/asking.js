// How a model is tested and named, and what else is asked of its study.

import { button, card, choice, el, field, fill, folded, hint, notices, tickBox } from "./dom.js";
import { kernelsCard } from "./kernels.js";
import { takeoverNote } from "./names.js";
import { duration } from "./words.js";

const FOLDS = [["usual", "cross-validation"], ["nested", "nested cross-validation, repeated"], ["quick", "quick, but optimistic"]];
const TESTS = [...FOLDS, ...[10, 20, 30].map((n) => [n / 100, `hold out ${n}%`])];
const TESTS_BESIDE_A_FILE = FOLDS.map(([value, words]) => [value, `the test rows, and ${words}`]);
const SHUFFLES = 99;
const PROMOTIONS = [["unless_worse", "unless clearly worse"], ["always", "always"], ["if_better", "only if not worse"], ["never", "never"]];

export function askingCard(study, known, reread, ...last) {
  const { training } = study;
  const [test, questions, carried, estimate] = [el("div"), el("div.stack"), el("div.stack"), el("p", { role: "status" })];
  const kernels = kernelsCard(study, known, reread);
  const takeover = takeoverNote(() => ({ ...training, name: study.name }));
  const name = el("input", { maxLength: 100, oninput: () => takeover.update((training.name = name.value)) });
  const setting = (label, key, options, then) => field(label, choice(options, training[key], (chosen) => then((training[key] = chosen))));
  const question = (label, isAsked, onToggle) => el("label.check", {}, tickBox(label, Boolean(isAsked), (on) => reread(onToggle(on))), label);
  const setShuffles = ({ target }) => reread((training.permutations = target.valueAsNumber || SHUFFLES));

  function update() {
    const hasRows = study.testRows;
    const [tests, current] = hasRows ? [TESTS_BESIDE_A_FILE, typeof training.test === "number" ? "usual" : training.test] : [TESTS, training.test];
    const own = tests.some(([value]) => value === current) ? [] : [[current, `hold out ${Math.round(100 * current)}%`]];
    fill(test, field("Test by", choice([...tests, ...own], current, (chosen) => reread((training.test = chosen)), { "aria-label": "Test by" })));
    const { panel, permutations, learning_curve } = training;
    fill(questions,
      question("Would a few columns do?", panel, (on) => study.askForPanel(on)),
      panel && hint(`It tries panels of ${[panel].flat().join(", ")}, and keeps the fewest columns that do as well. The model then reads only those, so it does not judge the views.`),
      question("Could it be chance?", permutations, (on) => (training.permutations = on ? SHUFFLES : null)),
      permutations && [
        el("div.fields", {}, field("Shuffles", el("input", { type: "number", min: 1, value: permutations, "aria-label": "Shuffles", onchange: setShuffles }))),
        hint(`It trains again on each shuffle of the labels. The least p-value that ${permutations} can give is ${(1 / (permutations + 1)).toPrecision(2)}.`),
      ],
      question("Would more samples help?", learning_curve, (on) => (training.learning_curve = on)));
    const others = Object.entries(study.others).filter(([, value]) => value !== undefined);
    fill(carried, study.lostTestRows && !hasRows && notices(["The last model's test rows are not here. Add their file to test on them again."]),
      others.map(([option, value]) => el("div.row", {}, el("p.grow", {}, `As for the last model, ${option}: ${JSON.stringify(value).slice(0, 200)}`),
        button(`Leave out ${option}`, () => reread(delete study.others[option])))));
    const seconds = study.answer?.estimated_seconds;
    fill(estimate, seconds != null && `Training will take ${duration(seconds)} on one worker.`);
    if (name.value !== study.name) name.value = study.name;
    takeover.update();
    kernels.update();
  }

  const node = card("Training", null,
    el("div.fields", {}, field("Model name", name)), takeover.node, questions, carried, kernels.node,
    folded("More options", el("div.fields", {}, test,
      setting("Take over the name", "promote", PROMOTIONS, takeover.update))),
    estimate, ...last);
  return { node, update };
}
