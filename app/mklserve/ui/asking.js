// How a model is tested and named, and what else is asked of its study.

import { card, choice, el, field, fill, folded, hint, tickBox } from "./dom.js";
import { freeName, takeoverNote } from "./names.js";
import { duration, stem } from "./words.js";

const FOLDS = [["usual", "cross-validation"], ["nested", "nested cross-validation, repeated"], ["quick", "quick, but optimistic"]];
const TESTS = [...FOLDS, ...[10, 20, 30].map((n) => [n / 100, `hold out ${n}%`])];
const TESTS_BESIDE_A_FILE = FOLDS.map(([value, words]) => [value, `the test rows, and ${words}`]);
const PROMOTIONS = [["unless_worse", "unless clearly worse"], ["always", "always"], ["if_better", "only if not worse"], ["never", "never"]];

export function askingCard(study, algorithms, reread, ...last) {
  const { training } = study;
  const [test, questions, estimate] = [el("div"), el("div.stack"), el("p", { role: "status" })];
  const takeover = takeoverNote(() => training);
  const name = el("input", { maxLength: 100, oninput: () => takeover.update((training.name = name.value)) });
  const setting = (label, key, options, then) => field(label, choice(options, training[key], (chosen) => then((training[key] = chosen))));
  const question = (label, isAsked, onToggle) => el("label.check", {}, tickBox(label, Boolean(isAsked), (on) => reread(onToggle(on))), label);

  async function update() {
    const hasRows = study.testFile || study.testRows;
    const [tests, current] = hasRows ? [TESTS_BESIDE_A_FILE, typeof training.test === "number" ? "usual" : training.test] : [TESTS, training.test];
    const own = tests.some(([value]) => value === current) ? [] : [[current, `hold out ${Math.round(100 * current)}%`]];
    fill(test, field("Test by", choice([...tests, ...own], current, (chosen) => reread((training.test = chosen)), { "aria-label": "Test by" })));
    const { panel, permutations, learning_curve } = training;
    fill(questions,
      question("Would a few columns do?", panel, (on) => study.askForPanel(on)),
      panel && hint(`It tries ${[panel].flat().join(", ")} columns, and keeps the fewest that do as well. The model then reads only those, so it does not judge the views.`),
      question("Could it be chance?", permutations, (on) => study.askForShuffles(on)),
      permutations && hint(`It trains again on ${permutations} shuffles of the labels.`),
      question("Would more samples help?", learning_curve, (on) => (training.learning_curve = on)));
    const seconds = study.answer?.estimated_seconds;
    fill(estimate, seconds != null && `Training will take ${duration(seconds)} on one worker.`);
    training.name ??= await freeName(stem(study.stored.name ?? "").replace(/[/\\]/g, "-").replace(/^[.\s]+/, "").slice(0, 95)).then((free) => training.name ?? free);
    if (name.value !== training.name) name.value = training.name;
    takeover.update();
  }

  const node = card("Training", null,
    el("div.fields", {}, field("Model name", name), test), takeover.node, questions,
    folded("More options", el("div.fields", {},
      setting("Take over the name", "promote", PROMOTIONS, takeover.update), setting("Algorithm", "algorithm", algorithms.map((value) => [value, value]), reread))),
    estimate, ...last);
  return { node, update };
}
