"""Makes the folder of fixtures for a new format: python -m tests.releases.pin_format"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing

from mklserve.model.formats.archive import FORMAT_VERSION
from mklserve.model.state import ModelState
from mklserve.model.training.prepare import JobInput
from tests.harness import Site
from tests.model.studies import QUICK, layers, mixed_frame
from tests.releases.stored import FIXTURES
from tests.releases.test_stored_data import stored_fields


def trained_models(server):
    labels, views = layers(45)
    joined = views["rna"].join(views["noise"]).reset_index(drop=True)
    frames = {"mixed": mixed_frame(30), "views": joined.assign(label=labels.to_numpy())}
    options = {"mixed": {"holdout": 0.2}, "views": {"views": {"rna": "g*", "noise": "n*"}}}
    for name, frame in frames.items():
        records = json.loads(frame.to_json(orient="records"))
        server.train({"records": records, "name": name, **QUICK, **options[name]})
        rows = {"records": records[:4]}
        answer = server.predict(name, scores=True, **rows)
        kernels = server.get(f"/models/{name}/kernel-weights").json()["kernels"]
        kept = {field: answer[field] for field in ("predictions", "scores")}
        yield name, {"rows": rows, **kept, "kernels": kernels}


def main():
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, closing(Site(scratch)) as site:
        server, table = site.server(), mixed_frame(30).to_csv(index=False)
        expected = {"models": dict(trained_models(server))}
        (folder / "mixed.npz").write_bytes(server.get("/models/mixed/export").content)
        server.signal(15)
        server = site.server("--no-worker")
        expected["dataset"] = server.post("/datasets", files={"file": table}).json()["id"]
        expected["queued"] = server.submit({"dataset_id": expected["dataset"], **QUICK})
        server.signal(15)
        with closing(sqlite3.connect(site.data_dir / "mklserve.db")) as database:
            database.execute("DELETE FROM workers")
            (folder / "database.sql").write_text("\n".join(database.iterdump()) + "\n")
        for part in ("trained", "datasets"):
            shutil.copytree(site.data_dir / part, folder / "data" / part)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "fields.json").write_text(json.dumps(stored_fields(ModelState | JobInput, {})) + "\n")


if __name__ == "__main__":
    main()
