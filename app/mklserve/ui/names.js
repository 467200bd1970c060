// What each name stands for, and has stood for.

import { get, namePath, post, send } from "./api.js";
import { attempt, badge, button, choice, el, field, fill, folded, hint, pager, table } from "./dom.js";
import { accuracyOf, shortId, when } from "./words.js";

const PAGE = 10;
const AFTER_UNPINNING = "It will stand for its newest model that was not held back: perhaps the one that you rolled back from, or one trained since.";
const link = (id) => (id ? el("a", { href: `#/models/${id}` }, shortId(id)) : "no model");

export async function namesPage() {
  const listing = el("div.stack");
  async function load(offset) {
    const { names, total } = await get(`names?limit=${PAGE}&offset=${offset}`);
    const turn = (to) => attempt(listing, "Loading…", () => load(to));
    return total ? [await Promise.all(names.map(nameCard)), pager(offset, PAGE, total, turn)] : el("div.card.empty", {}, hint("No model has a name yet."));
  }
  fill(listing, await load(0));
  return el("div.stack", {}, el("h1", {}, "Names"),
    el("p.intro", {}, "Programs predict by a name. It stands for its newest model, unless you pin it to one."), listing);
}

async function nameCard(first) {
  const path = namePath(first.name);
  const { models } = await get(`models?light=true&status=ready&name=${encodeURIComponent(first.name)}`);
  const [node, status] = [el("section.card"), el("div")];
  const change = (work) => attempt(status, "Working…", async () => {
    await work();
    show(await get(path));
  });
  const options = models.map((m) => [m.id, `${shortId(m.id)} · ${accuracyOf(m)} · ${when(m.created_at)}`]);

  function show({ name, model_id, pinned, history }) {
    let chosen = models.some(({ id }) => id === model_id) ? model_id : models[0]?.id;
    fill(node,
      el("div.row", {}, el("h2", {}, name), pinned && badge("pinned"),
        button("Roll back", () => change(() => post(`${path}/rollback`))),
        pinned && button("Unpin", () => confirm(`Unpin ${name}? ${AFTER_UNPINNING}`) && change(() => send("DELETE", path)))),
      el("p", {}, "Stands for ", link(model_id), "."),
      chosen && el("div.fields", {}, field("Model to pin", choice(options, chosen, (id) => (chosen = id))),
        el("div", {}, button("Pin", () => change(() => send("PUT", path, { model_id: chosen }))))),
      status,
      folded("History", table(["Since", "Model", "Cause"], history.toReversed().map((entry) => [when(entry.since), link(entry.model_id), entry.cause]), "short")));
  }
  show(first);
  return node;
}
