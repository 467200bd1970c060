// What each name stands for, has stood for, and would stand for after a change.

import { get, namePath, post, send } from "./api.js";
import { attempt, badge, button, choice, el, field, fill, folded, hint, keepFresh, notices, pager, table } from "./dom.js";
import { accuracyOf, shortId, when } from "./words.js";

const PAGE = 10;
const link = (id) => (id ? el("a", { href: `#/models/${id}` }, shortId(id)) : "no model");
const linesOf = ({ since, model_id, cause, held_back }) =>
  [[when(since), link(model_id), cause], ...held_back.map((held) => [when(held.at), link(held.model_id), `held back: ${held.reason}`])];

export async function namesPage(_, signal) {
  const [trouble, listing] = [el("div"), el("div.stack")];
  let [offset, cards] = [0, new Map()];
  async function refresh(to = offset) {
    const { names, total } = await get(`names?limit=${PAGE}&offset=${to}`);
    const before = [offset, cards.total, ...cards.keys()].join();
    [offset, cards] = [to, Object.assign(new Map(names.map(({ name }) => [name, cards.get(name) ?? nameCard(name, refresh)])), { total })];
    await Promise.all(names.map((state) => cards.get(state.name).update(state)));
    if (before === [offset, total, ...cards.keys()].join()) return;
    const turn = (to) => attempt(trouble, "Loading…", () => refresh(to));
    fill(listing, total ? [[...cards.values()].map(({ node }) => node), pager(offset, PAGE, total, turn)] : el("div.card.empty", {}, hint("No model has a name yet.")));
  }
  await refresh();
  keepFresh(trouble, signal, refresh);
  return el("div.stack", {}, el("h1", {}, "Names"),
    el("p.intro", {}, "Programs predict by a name. It stands for its newest model, unless you pin it to one."), trouble, listing);
}

function nameCard(name, refresh) {
  const path = namePath(name);
  const [node, status] = [el("section.card"), el("div")];
  let shown;
  const change = (work) => status.querySelector(".loading") || attempt(status, "Working…", async () => void (await work().finally(refresh)));

  async function update(state) {
    const { models } = await get(`models?light=true&status=ready&name=${encodeURIComponent(name)}`);
    if (shown === (shown = JSON.stringify([state, models.map(({ id }) => id)]))) return;
    const { model_id, pinned, history, rollback_to } = state;
    const options = models.map((m) => [m.id, `${shortId(m.id)} · ${accuracyOf(m)} · ${when(m.created_at)}`]);
    let chosen = models.some(({ id }) => id === model_id) ? model_id : models[0]?.id;
    // The second click of a double click would otherwise find a button for the model before that.
    const rollBack = ({ detail }) => detail < 2 && change(() => post(`${path}/rollback`, { model_id: rollback_to }));
    fill(node,
      el("div.row", {}, el("h2", {}, name), pinned && badge("pinned"),
        rollback_to && button(`Roll back to ${shortId(rollback_to)}`, rollBack),
        pinned && button("Unpin", ({ detail }) => detail < 2 && confirm(`Unpin ${name}? ${succession(state, [])}`) && change(() => send("DELETE", path)))),
      el("p", {}, "Stands for ", link(model_id), "."),
      chosen && el("div.fields", {}, field("Model to pin", choice(options, chosen, (id) => (chosen = id))),
        el("div", {}, button("Pin", () => change(() => send("PUT", path, { model_id: chosen }))))),
      status,
      folded("History", table(["Since", "Model", "Cause"], history.flatMap(linesOf).toReversed(), "short")));
  }
  return { node, update };
}

// What an unpinned name answers from once the models `gone` are deleted.
export function succession({ name, in_line }, gone) {
  const next = in_line.find((id) => !gone.includes(id));
  return next ? `“${name}” will then answer from ${shortId(next)}.` : `“${name}” will then have no model to answer from.`;
}

const stateOf = (name) => get(namePath(name)).catch(() => null);

// Says beforehand whose name a new model would take. `choices` gives its `name` and `promote`.
export function takeoverNote(choices) {
  const node = el("div", { "aria-live": "polite" });
  async function update() {
    const { name, promote = "unless_worse" } = choices();
    const state = name?.trim() && promote !== "never" && (await stateOf(name.trim()));
    if (choices().name !== name) return;
    const when = state?.pinned ? "once that is unpinned" : promote === "always" ? "as soon as it is ready" : "unless it is worse";
    fill(node, state?.model_id && notices([`“${state.name}” now stands for model ${shortId(state.model_id)}. This one will take over that name ${when}.`]));
  }
  return { node, update };
}
