// Which columns are used, as what type, and in which view. Any number can be searched and paged.

import { button, card, choice, el, field, fill, hint, pager, table, tickBox } from "./dom.js";
import { count, counted } from "./words.js";

const PAGE = 12;
const MOST_VIEWS_NAMED = 12;

export function columnsCard(study, types, reread) {
  const [summary, listing] = [el("div"), el("div.stack")];
  const viewNames = el("datalist", { id: "view-names" });
  const ignoreEnter = (event) => event.key === "Enter" && (event.preventDefault(), event.target.blur());
  const search = el("input", { type: "search", placeholder: "part of a name", oninput: () => update(0), onkeydown: ignoreEnter });
  const view = el("input", { list: "view-names", maxLength: 200, onkeydown: ignoreEnter });
  const assigning = [field("View to put them in", view), button("Put in view", () => update(offset, study.setView(found(), view.value)))];
  let offset = 0;

  const found = () => study.dataset.columns.filter(({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase()));
  function tick(columns, used) {
    for (const column of columns) if (!study.isFixed(column) && study.uses(column) !== used) study.ticks.set(column.name, used);
    update();
    reread();
  }

  function row(column, hasViews) {
    const { name, left_out, missing } = column;
    const isUsed = study.uses(column);
    const box = Object.assign(tickBox(`Use ${name}`, isUsed, (used) => tick([column], used)), { disabled: study.isFixed(column) });
    const type = choice(types.map((kind) => [kind, kind]), study.types.get(name) ?? column.type, (chosen) => reread(study.types.set(name, chosen)), { "aria-label": `Type of ${name}` });
    const own = el("input", { value: study.viewOf(column), list: "view-names", maxLength: 200, "aria-label": `View of ${name}`, onkeydown: ignoreEnter });
    own.onchange = () => summarise(study.setView([column], own.value));
    return [el("label.check", {}, box, name), isUsed ? type : (left_out ?? "dropped"), isUsed ? count(missing) : "–", isUsed && hasViews ? own : "–"];
  }

  function summarise() {
    const grouped = [...study.groupedColumns()];
    const used = grouped.reduce((sum, [, names]) => sum + names.length, 0);
    const named = grouped.slice(0, MOST_VIEWS_NAMED).map(([name, names]) => `${name} (${count(names.length)})`).join(", ");
    const views = study.dataset.files?.gene_sets ? " Each gene set is a view."
      : grouped.length > 1 ? ` ${counted(grouped.length, "view")}: ${named}${grouped.length > MOST_VIEWS_NAMED ? ", …" : "."}` : "";
    fill(summary, el("p", {}, `Using ${count(used)} of ${counted(study.dataset.columns.length, "column")}.${views}`));
    fill(viewNames, grouped.map(([value]) => el("option", { value })));
  }

  function update(to = offset) {
    const columns = found();
    const hasViews = !study.dataset.files?.gene_sets;
    offset = to < columns.length ? to : 0;
    node.hidden = !study.dataset.columns.length;
    for (const control of assigning) control.hidden = !hasViews;
    summarise();
    fill(listing, columns.length ? table(["Column", "Type", "Missing", "View"], columns.slice(offset, offset + PAGE).map((column) => row(column, hasViews))) : hint("No column has such a name."),
      pager(offset, PAGE, columns.length, update));
  }

  const node = card("Columns", "A view is a set of columns that were measured together, and is judged as a whole. The buttons act on all the columns that are found.",
    summary,
    el("div.fields", {}, field("Find columns", search), el("div.row", {}, button("Tick", () => tick(found(), true)), button("Untick", () => tick(found(), false))), assigning),
    listing, viewNames);
  return { node, update };
}
