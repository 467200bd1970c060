// Each column's role, type and view. Any number can be searched and paged.

import { button, card, choice, el, field, fill, hint, pager, table, tickBox } from "./dom.js";
import { INPUT_ROLES } from "./study.js";
import { count, counted } from "./words.js";

const PAGE = 12;
const MOST_VIEWS_NAMED = 12;
const MEASUREMENTS = [["counts", "counts or proportions"], ["intensities", "intensities"], ["signal", "a signal"], ["plain", "plain numbers"]];
const same = (values) => values.map((value) => [value, value]);

// Enter would send the form. A handler must not return false, which would cancel any key.
function leaveOnEnter(event) {
  if (event.key !== "Enter") return;
  event.preventDefault();
  event.target.blur();
}

export function columnsCard(study, types, reread) {
  const [summary, listing] = [el("div.stack"), el("div.stack")];
  const viewNames = el("datalist", { id: "view-names" });
  const search = el("input", { type: "search", placeholder: "part of a name", oninput: () => update(0), onkeydown: leaveOnEnter });
  const view = el("input", { list: "view-names", maxLength: 200, onkeydown: leaveOnEnter });
  const assigning = [field("View to put them in", view), button("Put in view", () => reread(study.move(found(), view.value)))];
  let offset = 0;

  const found = () => study.columns.filter(({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase()));
  const isInput = (column) => INPUT_ROLES.includes(study.roleOf(column));
  function tick(columns, used) {
    const role = used ? "feature" : "unused";
    for (const column of columns) if (isInput(column) && study.isUsed(column) !== used) study.setRole(column, role);
    update();
    reread();
  }

  function row(column, hasViews) {
    const { name, reason, missing } = column;
    const role = study.roleOf(column);
    const box = Object.assign(tickBox(`Use ${name}`, study.isUsed(column), (used) => tick([column], used)), { disabled: !isInput(column) });
    const roles = column.isOwn ? choice(same(study.rolesFor(column)), role, (chosen) => reread(study.setRole(column, chosen)), { "aria-label": `Role of ${name}` }) : role;
    const type = choice(same(types), study.typeOf(column), (chosen) => reread(study.setType(column, chosen)), { "aria-label": `Type of ${name}` });
    const own = el("input", { value: study.viewOf(column), list: "view-names", maxLength: 200, "aria-label": `View of ${name}`, onkeydown: leaveOnEnter });
    own.onchange = () => reread(study.move([column], own.value));
    const rest = study.isUsed(column) ? [type, count(missing ?? 0), hasViews ? own : "–"] : ["–", "–", "–"];
    return [el("label.check", {}, box, name), el("div", {}, roles, reason && hint(reason)), ...rest];
  }

  function summarise() {
    const { views, measurements, columns } = study.answer ?? study.plain;
    const named = views.slice(0, MOST_VIEWS_NAMED).map(({ name, columns }) => `${name} (${count(columns)})`).join(", ");
    const listed = views.length > 1 ? ` ${counted(views.length, "view")}: ${named}${views.length > MOST_VIEWS_NAMED ? ", …" : "."}` : "";
    const taken = Object.entries(measurements).slice(0, MOST_VIEWS_NAMED).map(([name, kind]) =>
      field(name === "all" ? "The numbers are" : `The numbers of ${name} are`,
        choice(MEASUREMENTS, kind, (chosen) => reread((study.measurements[name] = chosen)), { "aria-label": `Measurements of ${name}` })));
    const asGiven = el("label.check", {}, tickBox("Take the table as given", study.design.as_given, (chosen) => reread((study.design.as_given = chosen))),
      "Take the table as given: use every column, and treat the rows as independent");
    fill(summary, el("p", {}, `Using ${count(columns.filter(({ left_out }) => !left_out).length)} of ${counted(columns.length, "column")}.${listed}`), el("div.fields", {}, taken), asGiven);
    fill(viewNames, views.map(({ name }) => el("option", { value: name })));
  }

  function update(to = offset) {
    const columns = found();
    const hasViews = !study.plain.files?.gene_sets;
    offset = to < columns.length ? to : 0;
    for (const control of assigning) control.hidden = !hasViews;
    summarise();
    if (listing.contains(document.activeElement) && document.activeElement.type === "text") return; // It is being typed in.
    fill(listing, columns.length ? table(["Column", "Role", "Type", "Missing", "View"], columns.slice(offset, offset + PAGE).map((column) => row(column, hasViews))) : hint("No column has such a name."),
      pager(offset, PAGE, columns.length, update));
  }

  const node = card("Columns",
    "A view is a set of columns that were measured together, and is judged as a whole. A covariate, such as age or site, is not read by the model, which is judged against it. A doubtful column is read only where training knew its value. The buttons act on all the columns that are found.",
    summary,
    el("div.fields", {}, field("Find columns", search), el("div.row", {}, button("Tick", () => tick(found(), true)), button("Untick", () => tick(found(), false))), assigning),
    listing, viewNames);
  return { node, update };
}
