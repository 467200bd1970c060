// The files of a study, and what the user has chosen about them. What follows from those choices,
// such as the views, is the server's to say: the page only shows its answer.

import { form, get, post, send } from "./api.js";

const OTHER = "other columns";
const OF_SAMPLES = /label|clinical|pheno|meta(?!bol)|sample|study|class|target|outcome|train|\.cls$/i;
const OF_TESTS = /test|valid(ation)?|hold-?out/i;
export const INPUT_ROLES = ["feature", "doubtful", "unused"];
const WANTS_MORE_FILES = ["no_labels", "file_is_labels", "file_is_gene_sets"];
const PANEL_SIZES = [5, 10, 30];

// A column is called "rna:TP53" only while another file has that name too.
const ownName = ({ name, file }) => (file && name.startsWith(`${file}:`) ? name.slice(file.length + 1) : name);
const keyOf = (column) => JSON.stringify([column.file ?? null, ownName(column)]);
const loosely = (name) => String(name).trim().toLowerCase().replace(/[\s_]+/g, " ");
const unlessEmpty = (found) => (Object.keys(found).length ? found : undefined);

export class Study {
  files = []; // Each with its role, which is a field of the upload.
  stored = null; // The data set of the files.
  isKept = false; // Whether that and the test rows were trained on, and so are not ours to delete.
  plain = null; // How the server reads it with the choices, but with no views named.
  answer = null; // And with all of them.
  read = {};
  roles = {}; // The target and the columns of ids, groups, times and durations, where the user has chosen them.
  covariates = new Set();
  ticks = new Map(); // Whether a column is used, where the user has said. These go by keyOf.
  types = new Map();
  moves = new Map(); // To another view.
  measurements = {};
  training = { name: undefined, test: "usual", promote: "unless_worse", algorithm: "auto", kernels: "auto", panel: null, permutations: null, learning_curve: false };
  design = { split: "auto", horizon: undefined, censored: undefined, as_given: false };
  testRows = null; // The data set of the test file.
  lostTestRows = false; // Whether the last model had some, which are not here.
  address = null; // Of the page that it was loaded for.
  others = {}; // Options of the last model that the form has no control for.
  earlierFiles = []; // Pairs of a role and a name: the last model's files, until each is here again or given up.
  #uploads = 0;
  #wereDoubtful = new Set(); // Until the user chose another role.
  #known = new Map(); // The columns that the choices were made for, by keyOf.
  #byName = null; // The last model's choices about columns, until there are columns to apply them to.
  #wasRefused = false;

  // `request` and `files` are those of the last model that was trained on it. The data set may be gone.
  static async of(dataset, request = dataset.options, files = dataset?.files) {
    const { read = {}, types = {}, drop = [], keep = [], covariates = [], target, id_column, group_column, views, measurements,
      time_column, duration_column, horizon, censored, split = "auto", as_given = false, like,
      name, promote = "unless_worse", algorithm = "auto", kernels = "auto", nested, holdout, holdout_dataset_id, panel = null, permutations = null, learning_curve = false,
      dataset_id, ...others } = request;
    const study = Object.assign(new Study(), { stored: dataset, isKept: Boolean(dataset), read, roles: { target, id_column, group_column, time_column, duration_column }, design: { split, horizon, censored, as_given }, others });
    study.#byName = { views, drop, keep, types };
    study.covariates = new Set([covariates].flat());
    if (typeof measurements === "object") study.measurements = measurements;
    else others.measurements = measurements;
    study.training = { name, test: holdout ?? { true: "nested", false: "quick" }[nested] ?? "usual", promote, algorithm, kernels, panel, permutations, learning_curve };
    study.testRows = dataset && holdout_dataset_id && (await get(`datasets/${holdout_dataset_id}`).catch(() => null));
    study.lostTestRows = Boolean(holdout_dataset_id && !study.testRows);
    const roles = files ? [["file", files.file], ...Object.values(files.view_files).map((view) => ["view_files", view]), ["gene_sets", files.gene_sets]] : [];
    study.earlierFiles = roles.filter(([, file]) => file);
    if (dataset) study.#adopt(dataset);
    return study;
  }

  // Choices go with their columns, even if a new file spells the headings in another case.
  #adopt(dataset) {
    const columns = [...new Map([...dataset.own_columns.map((name) => [name, { name }]), ...dataset.columns.map((column) => [column.name, column])]).values()];
    const [exact, loose] = [new Map(columns.map((column) => [column.name, column])), new Map(columns.map((column) => [loosely(column.name), column]))];
    const find = (name) => exact.get(name) ?? loose.get(loosely(name));
    const keys = new Set(columns.map(keyOf));
    const rekey = (key) => (keys.has(key) || !find(this.#known.get(key)) ? key : keyOf(find(this.#known.get(key))));
    for (const choices of ["ticks", "types", "moves"]) this[choices] = new Map([...this[choices]].map(([key, value]) => [rekey(key), value]));
    for (const [role, name] of Object.entries(this.roles)) if (typeof name === "string") this.roles[role] = find(name)?.name ?? name;
    this.covariates = new Set([...this.covariates].map((name) => find(name)?.name ?? name));
    for (const column of columns) this.#known.set(keyOf(column), column.name);
    if (!this.#byName) return;
    const { views, drop, keep, types } = this.#byName;
    const keyed = (pairs) => new Map(pairs.filter(([name]) => find(name)).map(([name, value]) => [keyOf(find(name)), value]));
    const members = Object.entries(views ?? {}).flatMap(([view, names]) => [names].flat().map((name) => [name, view]));
    if (members.every(([name]) => find(name))) this.moves = keyed(members);
    else if (JSON.stringify(views) !== JSON.stringify(dataset.suggested_views)) this.others.views = views;
    this.ticks = keyed([...drop.map((name) => [name, false]), ...keep.map((name) => [name, true])]);
    this.types = keyed(Object.entries(types));
    // Globs and positions have no control, and are passed on as they were.
    if (!drop.every(find)) this.others.drop = drop;
    this.#byName = null;
  }

  // Of a study of several files, those that have not been added again.
  get lackingFiles() {
    if (this.isKept || this.files.filter(({ role }) => role !== "holdout_file").length >= this.earlierFiles.length) return [];
    return this.earlierFiles.map(([, name]) => name).filter((name) => !this.files.some(({ file }) => file.name === name));
  }

  // test.csv tests train.csv.
  add(files) {
    if (this.#wasRefused && this.files.length === 1) this.files = []; // A lone file that cannot be read gives way.
    const names = new Set(files.map(({ name }) => name));
    const added = files.map((file) => ({ file, role: /\.gmt(\.gz)?$/i.test(file.name) ? "gene_sets" : "view_files" }));
    for (const entry of added) {
      const [role] = this.earlierFiles.find(([, name]) => name === entry.file.name) ?? [];
      if (role) Object.assign(entry, { role, isChosen: true });
    }
    for (const entry of added) Object.assign(entry, this.files.find(({ file }) => file.name === entry.file.name), { file: entry.file });
    this.files = [...this.files.filter(({ file }) => !names.has(file.name)), ...added];
    const labels = this.#chooseLabels();
    const bare = ({ file }, words) => file.name.toLowerCase().replace(words, "");
    const twin = added.find((entry) => entry !== labels && OF_TESTS.test(entry.file.name) && bare(entry, OF_TESTS) === bare(labels, /train(ing)?/));
    if (twin && !this.testFile) twin.role = "holdout_file";
  }

  remove(entry) {
    this.files = this.files.filter((other) => other !== entry);
    if (this.files.length) this.#chooseLabels();
  }

  // The table of samples is the one that the user chose; else the one that is called so, or the smallest.
  #chooseLabels() {
    for (const entry of this.files) if (entry.role === "file" && !entry.isChosen) entry.role = "view_files";
    const merit = ({ file, role }) => [role === "file", role === "view_files", !OF_TESTS.test(file.name), OF_SAMPLES.test(file.name), -file.size];
    const better = (a, b) => merit(a).map((value, at) => merit(b)[at] - value).find(Boolean) ?? 0;
    return Object.assign(this.files.toSorted(better)[0], { role: "file" });
  }

  get testFile() {
    return this.files.find(({ role }) => role === "holdout_file")?.file;
  }

  setFileRole(entry, role) {
    for (const other of this.files) if (role !== "view_files" && other.role === role) other.role = "view_files";
    Object.assign(entry, { role, isChosen: true });
  }

  // Has the server read the files with the choices. An upload that was deleted meanwhile is sent again.
  async examine(isCurrent, onProgress) {
    try {
      if (this.stored) return await this.#preview(isCurrent);
    } catch (error) {
      if (!this.#canUploadAgain(error)) throw error;
    }
    await this.#upload(onProgress);
    return this.#preview(isCurrent);
  }

  #canUploadAgain = (error) => error.notice?.code === "dataset_unknown" && this.files.length > 0;

  async #upload(onProgress) {
    this.discard();
    const own = this.#uploads;
    if (!this.files.some(({ role }) => role === "file")) throw new Error("Choose which file has the labels.");
    const store = (uploads) => post("datasets", form(uploads, { read: this.read }), onProgress);
    const main = this.files.filter(({ role }) => role !== "holdout_file");
    this.#wasRefused = false;
    const stored = [await store(main.map(({ role, file }) => [role, file])).catch((error) => {
      this.#wasRefused = [413, 422].includes(error.status) && !WANTS_MORE_FILES.includes(error.notice?.code);
      throw Object.assign(error, { about: main.map(({ file }) => file.name).join(", ") });
    })];
    try {
      if (this.testFile) stored.push(await store([["file", this.testFile]]));
      if (own !== this.#uploads) throw new Error("Other files were chosen meanwhile.");
    } catch (error) {
      stored.forEach(forget);
      throw error;
    }
    [this.stored, this.testRows = null] = stored;
    this.#adopt(this.stored);
  }

  discard() {
    if (!this.isKept) [this.stored, this.testRows].filter(Boolean).forEach(forget);
    this.#uploads++;
    this.lostTestRows ||= this.isKept && Boolean(this.testRows);
    this.isKept = false;
    this.stored = this.testRows = this.plain = this.answer = null;
  }

  forgetChoices() {
    Object.assign(this, { roles: {}, design: { split: "auto" }, covariates: new Set(), ticks: new Map(), types: new Map(), moves: new Map(), measurements: {}, others: {} });
    Object.assign(this.training, { panel: null, permutations: null, learning_curve: false });
    this.earlierFiles = [];
  }

  // Choices name columns, and the columns follow from the choices. So it asks until they agree.
  async #preview(isCurrent) {
    const ask = async (options) => {
      const found = await post(`datasets/${this.stored.id}/preview`, options);
      if (!isCurrent()) throw new Error("Other choices were made meanwhile.");
      return found;
    };
    this.plain ??= this.stored;
    let asked;
    for (let round = 0; round < 3 && JSON.stringify(asked) !== JSON.stringify(this.#columnOptions()); round++) this.plain = await ask((asked = this.#columnOptions()));
    this.answer = this.plain.problem ? this.plain : await ask(this.#options());
  }

  get target() {
    return this.roles.target ?? this.plain.target;
  }

  // The sample sheet's columns first, in their order, and so the target too.
  get columns() {
    const listed = new Map(this.plain.columns.map((column) => [column.name, column]));
    const own = new Set(this.plain.own_columns);
    return [...[...own].map((name) => ({ ...listed.get(name), name, isOwn: true })), ...this.plain.columns.filter(({ name }) => !own.has(name))];
  }

  roleOf(column) {
    const { id_column, group_column, time_column, duration_column } = this.roles;
    const among = (roles) => column.isOwn && Object.keys(roles).find((role) => roles[role] === column.name);
    const chosen = among({ target: this.target, id: id_column, group: group_column, time: time_column, duration: duration_column });
    if (chosen) return chosen;
    if (column.isOwn && this.covariates.has(column.name)) return "covariate";
    const detected = !this.ticks.has(keyOf(column)) && among({ id: this.plain.id_column, group: this.plain.group_column });
    if (detected) return detected;
    if (column.doubtful && !this.ticks.has(keyOf(column))) return "doubtful";
    return (this.ticks.get(keyOf(column)) ?? (!column.left_out || column.left_out === "dropped")) ? "feature" : "unused";
  }

  isUsed = (column) => ["feature", "doubtful"].includes(this.roleOf(column));

  // A target that was only guessed stays the target, so that no other is guessed in silence.
  choose(role, name) {
    if (role !== "target" && name === this.target) this.roles.target = name;
    if (role === "target") this.design.censored = undefined;
    for (const other of ["id_column", "group_column", "time_column", "duration_column"]) if (other !== role && this.roles[other] === name) delete this.roles[other];
    this.covariates.delete(name);
    this.roles[role] = name ?? undefined;
    if (role === "group_column") this.design.split = "auto";
  }

  declareIndependent() {
    delete this.roles.group_column;
    this.design.split = "random";
  }

  // The target can only give way to another, and the files are joined on their ids.
  rolesFor(column) {
    const named = ["target", "id", "group", "time", "duration"];
    if (this.plain.view_files.some((join) => join.column === column.name)) return [this.roleOf(column)];
    if (this.roleOf(column) === "target") return named;
    return [...named, "covariate", ...INPUT_ROLES.filter((role) => role !== "doubtful" || column.doubtful || this.#wereDoubtful.has(column.name))];
  }

  setRole(column, role) {
    for (const [key, name] of Object.entries(this.roles)) if (key !== "target" && name === column.name) delete this.roles[key];
    this.covariates.delete(column.name);
    this.ticks.delete(keyOf(column));
    if (column.doubtful) this.#wereDoubtful.add(column.name);
    if (role === "covariate") this.covariates.add(column.name);
    else if (["feature", "unused"].includes(role)) this.ticks.set(keyOf(column), role === "feature");
    else if (role !== "doubtful") this.choose(role === "target" ? role : `${role}_column`, column.name);
  }

  typeOf = (column) => this.types.get(keyOf(column)) ?? column.type;
  setType = (column, type) => this.types.set(keyOf(column), type);
  viewOf = (column) => this.moves.get(keyOf(column)) ?? column.view ?? "";

  move(columns, view) {
    delete this.others.views;
    for (const column of columns) this.moves.set(keyOf(column), view.trim());
  }

  askForPanel(isWanted) {
    const features = this.columns.filter(this.isUsed).length;
    const sizes = PANEL_SIZES.filter((size) => size < features);
    this.training.panel = isWanted ? (sizes.length ? sizes : [1]) : null;
  }

  // Ticks and types of a column that is gone wait until it is back. A role is sent, and so refused.
  #columnOptions() {
    const roles = Object.fromEntries(Object.entries(this.roles).filter(([, name]) => name != null));
    const inputs = this.columns.filter((column) => INPUT_ROLES.includes(this.roleOf(column)));
    const ticked = (wanted) => inputs.filter((column) => this.ticks.get(keyOf(column)) === wanted).map(({ name }) => name);
    const covariates = this.columns.filter((column) => this.roleOf(column) === "covariate");
    const typed = [...inputs, ...covariates].filter((column) => this.types.has(keyOf(column)));
    return {
      target: null, id_column: null, group_column: null, ...roles, split: this.design.split, as_given: Boolean(this.design.as_given),
      horizon: roles.duration_column && this.design.horizon, censored: roles.duration_column && this.design.censored,
      read: this.read, drop: ticked(false), keep: ticked(true),
      types: Object.fromEntries(typed.map((column) => [column.name, this.typeOf(column)])),
      covariates: unlessEmpty(covariates.map(({ name }) => name)),
    };
  }

  // Once a column has been moved, every one is named, or the server would leave the rest of its file out.
  #views() {
    const features = this.columns.filter(this.isUsed);
    if (this.plain.files?.gene_sets || !features.some((column) => this.moves.has(keyOf(column)))) return unlessEmpty(this.plain.suggested_views);
    const views = new Map();
    for (const column of features) {
      const view = this.viewOf(column) || OTHER;
      (views.get(view) ?? views.set(view, []).get(view)).push(column.name);
    }
    return Object.fromEntries(views);
  }

  #options() {
    const { test, algorithm, kernels, panel, permutations, learning_curve } = this.training;
    const views = this.#views();
    const isMeasured = (view) => Object.hasOwn(views ?? this.plain.measurements, view);
    return {
      ...this.#columnOptions(), target: this.plain.target, views, algorithm, panel, permutations, learning_curve,
      kernels: kernels === "auto" ? undefined : kernels,
      measurements: unlessEmpty(Object.fromEntries(Object.entries(this.measurements).filter(([view]) => isMeasured(view)))),
      nested: { nested: true, quick: false }[test], holdout: typeof test === "number" && !this.testRows ? test : undefined,
      holdout_dataset_id: this.testRows?.id,
      ...this.others,
      ...(this.others.drop && { drop: [...this.others.drop, ...this.#columnOptions().drop] }),
    };
  }

  // The one that the user typed, or else one that the server knows to be free.
  get name() {
    return this.training.name ?? this.answer?.free_name ?? "";
  }

  async train(onProgress) {
    await this.examine(() => true, onProgress); // Another model may have taken the free name since.
    const [wasKept, stored] = [this.isKept, [this.stored, this.testRows].filter(Boolean)];
    const options = { ...this.#options(), dataset_id: this.stored.id, name: this.name.trim() || undefined, promote: this.training.promote };
    this.isKept = true;
    try {
      return await post("train", options);
    } catch (error) {
      if (this.stored) this.isKept = wasKept;
      else if (!wasKept) stored.forEach(forget);
      throw error;
    }
  }
}

// Another tab may have trained on it.
function forget({ id }) {
  send("DELETE", `datasets/${id}?unless_used=true`, null, { outlastsPage: true }).catch(() => {});
}
