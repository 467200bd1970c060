// The stored data sets.

import { get, send } from "./api.js";
import { attempt, button, el, fill, hint, pager, table } from "./dom.js";
import { count, when } from "./words.js";

const PAGE = 50;
const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

export async function uploadsPage() {
  const [listing, status] = [el("div.stack"), el("div")];
  async function load(offset) {
    const { datasets, total } = await get(`datasets?light=true&limit=${PAGE}&offset=${offset}`);
    if (offset && !datasets.length) return load(offset - PAGE);
    const remove = ({ id, name }) => confirm(`Delete ${name ?? id}? Its models stay.`) && attempt(status, "Deleting…", async () => {
      await send("DELETE", `datasets/${id}`).catch((error) => error.status === 404 || Promise.reject(error));
      await load(offset);
    });
    const rows = datasets.map((d) => [
      d.name ?? d.id, count(d.n_rows), d.view_files.map(({ name }) => name).join(", ") || "–", size(d.size), when(d.created_at),
      el("div.row", {}, el("a", { href: `#/train/${d.id}` }, "Train on it"), button("Delete", () => remove(d), "danger")),
    ]);
    fill(listing, el("section.card", {}, total ? table(["File", "Rows", "View files", "Size", "Stored", ""], rows) : hint("Nothing is stored yet.")),
      pager(offset, PAGE, total, (to) => attempt(status, "Loading…", () => load(to))));
  }
  await load(0);
  return el("div.stack", {}, el("h1", {}, "Uploads"),
    el("p.intro", {}, "The files that you trained on stay on the server until you delete them here."), status, listing);
}
