// The one state of the training form. The page only shows it, so no re-read can lose a choice.

import { form, post, send } from "./api.js";

const OTHER = "other columns";
const OF_SAMPLES = /label|clinical|pheno|meta|sample|class|target|outcome|train|\.cls$/i;
const OF_TESTS = /test|valid(ation)?|hold-?out/i;

export class Study {
  files = []; // Each with its role, which is a field of the upload.
  dataset = null; // How the server last read them.
  isStored = false; // Whether the data set was there before, and so is not ours to delete.
  read = {};
  roles = {}; // target, id_column and group_column, where the user has chosen them.
  ticks = new Map(); // Column name to whether it is used, where the user has said.
  types = new Map();
  views = null; // Column name to view. Null while the server's suggestion stands.
  training = { name: undefined, test: "nested", promote: "always", algorithm: "auto" };

  // `request` is that of the last model that was trained on it.
  static of(dataset, request = dataset.options) {
    const { read = {}, types = {}, drop = [], keep = [], target, id_column, group_column, views } = request;
    const ticks = new Map([...drop.map((name) => [name, false]), ...keep.map((name) => [name, true])]);
    const roles = { target, id_column, group_column };
    const pairs = Object.entries(views ?? {}).flatMap(([view, columns]) => [columns].flat().map((name) => [name, view]));
    const known = new Set(dataset.columns.map(({ name }) => name));
    const own = pairs.length && pairs.every(([name]) => known.has(name)) ? new Map(pairs) : null;
    return Object.assign(new Study(), { dataset, isStored: true, read, roles, ticks, types: new Map(Object.entries(types)), views: own });
  }

  // The table of samples is the one that is called so, or else the smallest. test.csv tests train.csv.
  add(files) {
    const names = new Set(files.map(({ name }) => name));
    const added = files.map((file) => ({ file, role: /\.gmt(\.gz)?$/i.test(file.name) ? "gene_sets" : "view_files" }));
    for (const entry of added) entry.role = this.files.find(({ file }) => file.name === entry.file.name)?.role ?? entry.role;
    this.files = [...this.files.filter(({ file }) => !names.has(file.name)), ...added];
    const merit = ({ file, role }) => [role === "file", role === "view_files", !OF_TESTS.test(file.name), OF_SAMPLES.test(file.name), -file.size];
    const better = (a, b) => merit(a).map((value, at) => merit(b)[at] - value).find(Boolean) ?? 0;
    const [labels] = this.files.toSorted(better);
    labels.role = "file";
    const bare = ({ file }, words) => file.name.toLowerCase().replace(words, "");
    const twin = added.find((entry) => entry !== labels && OF_TESTS.test(entry.file.name) && bare(entry, OF_TESTS) === bare(labels, /train(ing)?/));
    if (twin && !this.holdout) twin.role = "holdout_file";
  }

  get holdout() {
    return this.files.find(({ role }) => role === "holdout_file");
  }

  setRole(entry, role) {
    for (const other of this.files) if (role !== "view_files" && other.role === role) other.role = "view_files";
    entry.role = role;
  }

  async upload(onProgress) {
    this.discard();
    if (!this.files.some(({ role }) => role === "file")) throw new Error("Choose which file has the labels.");
    const uploads = this.files.filter(({ role }) => role !== "holdout_file").map(({ role, file }) => [role, file]);
    return post("datasets", form(uploads, { read: this.read }), onProgress);
  }

  discard() {
    if (this.dataset && !this.isStored) send("DELETE", `datasets/${this.dataset.id}`).catch(() => {});
    this.dataset = null;
  }

  get hasChoices() {
    return this.ticks.size + this.types.size > 0 || Object.values(this.roles).some((name) => name !== undefined);
  }

  // Choices about a column that is gone, or has become the target, wait until it is back.
  columnOptions() {
    const { own_columns, columns, target: guessed } = this.dataset;
    const known = new Set([...own_columns, ...columns.map(({ name }) => name)]);
    const roles = Object.fromEntries(Object.entries(this.roles).map(([role, name]) => [role, known.has(name) ? name : null]));
    const isInput = (name) => known.has(name) && name !== (roles.target ?? guessed);
    const ticked = (wanted) => [...this.ticks].filter(([name, used]) => used === wanted && isInput(name)).map(([name]) => name);
    return {
      ...roles, read: this.read, drop: ticked(false), keep: ticked(true),
      types: Object.fromEntries([...this.types].filter(([name]) => isInput(name))),
    };
  }

  async preview() {
    const path = `datasets/${this.dataset.id}/preview`;
    const found = await post(path, this.columnOptions());
    // Another delimiter or sheet may bring other columns, of which the choices knew nothing.
    if (String(found.own_columns) === String(this.dataset.own_columns)) return found;
    this.dataset = found;
    return post(path, this.columnOptions());
  }

  isFixed({ name }) {
    return [this.roles.target ?? this.dataset.target, this.roles.id_column, this.roles.group_column].includes(name);
  }

  uses(column) {
    return !this.isFixed(column) && (this.ticks.get(column.name) ?? (!column.left_out || column.left_out === "dropped"));
  }

  viewOf(column) {
    return (this.views ? this.views.get(column.name) : column.view) ?? "";
  }

  setView(columns, view) {
    this.views ??= new Map(this.dataset.columns.map((column) => [column.name, column.view]));
    for (const { name } of columns) this.views.set(name, view.trim() || undefined);
  }

  // Only ticked columns, and every one of them, so that ticks and views cannot disagree.
  groupedColumns() {
    const grouped = new Map();
    for (const column of this.dataset.columns.filter((column) => this.uses(column))) {
      const view = this.viewOf(column) || OTHER;
      if (!grouped.has(view)) grouped.set(view, []);
      grouped.get(view).push(column.name);
    }
    return grouped;
  }

  request() {
    const { name, test, promote, algorithm } = this.training;
    const { holdout } = this;
    const [grouped, suggested] = [this.groupedColumns(), this.dataset.suggested_views];
    const views = this.views ? grouped.size > 1 && Object.fromEntries(grouped) : Object.keys(suggested).length > 0 && suggested;
    const spec = {
      dataset_id: this.dataset.id, ...this.columnOptions(), target: this.roles.target ?? this.dataset.target,
      name: name?.trim() || undefined, promote, algorithm, views: views || undefined,
      nested: test === "nested", holdout: typeof test === "number" && !holdout ? test : undefined,
    };
    return holdout ? form([["holdout_file", holdout.file]], spec) : spec;
  }
}
