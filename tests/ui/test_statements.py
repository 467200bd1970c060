"""What the page says is true, and no step of it is a dead end."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.harness import noise_job
from tests.model.test_outcomes import cohort
from tests.ui.steps import begin, button, control, drop, labelled, settled, train, typed
from tests.ui.test_training import study_files, table

QUICK = {"target": "label", "nested": False}


def test_kernels_are_chosen_and_come_back_for_a_model_from_json(page, server):
    kernels = [{"type": "rbf", "width": [0.5, 2]}]
    first = server.train({"records": table().to_dict("records"), "kernels": kernels, **QUICK})
    page.goto(f"{server.url}/#/models/{first['id']}")
    expect(page.get_by_role("heading", name="Kernel weights").first).to_be_visible()
    button(page, "Train again").click()
    expect(page.get_by_text("Add the data to train.")).to_be_visible()
    drop(page, "Add files", {"data.csv": table().to_csv(index=False)})
    expect(labelled(page, "Widths of kernel 1")).to_have_value("0.5, 2")
    button(page, "Add a kernel").click()
    typed(labelled(page, "Widths of kernel 1"), "4\n")
    settled(page)
    assert train(page, server)["request"]["kernels"] == [
        {"type": "rbf", "width": [4]},
        {"type": "linear"},
    ]


def test_a_threshold_holds_for_all_that_follows(page, server):
    rng = np.random.default_rng(0)
    is_case = rng.random(400) < 0.1
    frame = pd.DataFrame({"a": rng.normal(size=400) + is_case, "b": rng.normal(size=400)})
    frame["label"] = np.where(is_case, "case", "well")
    begin(page, server, {"rare.csv": frame[:300].to_csv(index=False)})
    model = train(page, server)["id"]
    page.get_by_text("Find more of one class").click()
    control(page, "Class to find").select_option(label="case")
    expect(page.get_by_text("On unseen rows that found")).to_be_visible()
    row = {"a": 0.8, "b": 0}
    chance = server.predict(model, records=[row], probabilities=True)["probabilities"][0][0]
    drop(page, "Drop new rows", {"new.csv": "a,b\n0.8,0\n0.8,0\n"})
    assert chance < 0.5
    expect(page.get_by_role("row", name=f"case {chance:.1%}").first).to_be_visible()
    drop(page, "Drop labelled rows", {"test.csv": frame[300:].to_csv(index=False)})
    tested = page.locator("section", has_text="These figures use the threshold")
    recall = tested.get_by_role("row", name="case").locator("[data-label=Recall]").inner_text()
    assert float(recall.rstrip("%")) > 60
    button(page, "Train again, and keep this").click()
    expect(page.locator("#methods")).to_contain_text("a miss costs")
    expect(page.locator("#methods")).to_contain_text("for log loss")
    matrix = server.get(f"/models/{page.url.rpartition('/')[2]}/report").json()["cross_validation"][
        "confusion"
    ]
    expect(page.get_by_text(f"{matrix[0][1] + matrix[1][0]} mistakes in")).to_be_visible()


def test_the_permutation_test_and_the_panels_agree_with_the_top_of_the_page(page, server):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    frame = pd.DataFrame(rng.normal(size=(60, 7)) + 0.4 * labels[:, None], columns=[*"abcdefg"])
    asked = {"records": frame.assign(label=labels).to_dict("records"), "target": "label"}
    asked |= {"kernels": [{"type": "rbf"}], "permutations": 19, "panel": [2, 4], "repeats": 3}
    model = server.train(asked)["id"]
    tested = server.get(f"/models/{model}/report").json()["cross_validation"]
    page.goto(f"{server.url}/#/models/{model}")
    reason = f"The AUC at the top, {tested['auc']:.3f}, is the mean of 3 draws."
    expect(page.get_by_text(reason)).to_be_attached()
    card = page.locator("section", has=page.get_by_role("heading", name="Would a few columns do"))
    with page.expect_download() as download:
        card.last.get_by_role("link", name="csv").click()
    assert pd.read_csv(download.value.path())["columns"].tolist() == [2, 4, 7]


def test_a_snippet_outlasts_the_parent_and_gives_the_servers_reason(page, server, tmp_path):
    content = table().to_csv(index=False)
    begin(page, server, {"data.csv": content})
    parent = train(page, server)["id"]
    child = server.train({"like": parent, "nested": False})["id"]
    server.delete(f"/models/{parent}")
    page.goto(f"{server.url}/#/models/{child}")
    page.get_by_text("The same in curl and Python").click()
    code = labelled(page, "curl code").text_content()

    def run(content):
        (tmp_path / "data.csv").write_text(content)
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return subprocess.run(["bash", "-c", code], cwd=tmp_path, env=env, capture_output=True)

    assert b'"predictions"' in run(content).stdout
    assert b"'label' matches no column" in run(content.replace("label", "other")).stderr


def test_a_reload_asks_before_it_discards_a_filled_form(page, server):
    page.goto(server.url)
    page.get_by_role("heading", name="Train a classifier").click()
    page.reload()
    assert not page.confirmed
    drop(page, "Drop the files of a study", {"data.csv": table().to_csv(index=False)})
    labelled(page, "Role of leak").click()
    page.reload()
    assert len(page.confirmed) == 1


def test_messages_name_the_controls_of_their_own_page(page, server):
    begin(page, server, {"bad.csv": "a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n"})
    expect(page.get_by_role("alert")).to_contain_text("“Delimiter” (Reading options)")
    expect(page.get_by_role("alert")).not_to_contain_text("read.delimiter")
    drop(page, "Add files", {"good.csv": table().to_csv(index=False)})
    train(page, server)
    in_grams = table().assign(size=lambda frame: 1000 * frame["size"].abs() + 1000)
    drop(page, "Drop new rows", {"new.csv": in_grams.to_csv(index=False)})
    refusal = page.get_by_text("was not predicted.").first
    expect(refusal).to_contain_text("“Values far out of range”")
    expect(refusal).not_to_contain_text(re.compile("out_of_range|on_error"))


def test_alive_and_dead_are_trained_as_an_event(page, server):
    frame, seen, _ = cohort(150)
    begin(
        page,
        server,
        {"trial.csv": frame.assign(status=np.where(seen, "dead", "alive")).to_csv(index=False)},
    )
    labelled(page, "Time to the event").select_option(label="years")
    typed(labelled(page, "Horizon"), "1.5\n")
    labelled(page, "No event: alive").check()
    settled(page)
    model = train(page, server)
    assert (model["classes"], model["horizon"]) == (["dead", "no event"], 1.5)
    page.goto(f"{server.url}/#/models")
    expect(page.get_by_text("status by 1.5")).to_be_visible()


def test_training_again_without_the_upload_and_in_another_case(page, server):
    begin(page, server, {"data.csv": table().to_csv(index=False)})
    labelled(page, "Role of leak").select_option(value="unused")
    settled(page)
    server.delete(f"/datasets/{train(page, server)['dataset_id']}")
    button(page, "Train again").click()
    drop(page, "Add files", {"newer.csv": table().rename(columns=str.upper).to_csv(index=False)})
    settled(page)
    assert train(page, server)["request"]["drop"] == ["LEAK"]


def test_one_newer_file_does_not_stand_for_the_whole_study(page, server):
    files = study_files()
    begin(page, server, files)
    columns = train(page, server)["columns"]
    button(page, "Train again").click()
    expect(button(page, "Train")).to_be_enabled()
    settled(page)
    drop(page, "Add files", {"labels.csv": files.pop("labels.csv")})
    expect(page.get_by_text("The last model also had")).to_contain_text("rna.csv")
    expect(button(page, "Train")).to_be_hidden()
    drop(page, "Add files", files)
    assert train(page, server)["columns"] == columns


def test_a_good_file_replaces_a_refused_one(page, server):
    begin(page, server, {"bad.csv": "a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n"})
    expect(page.get_by_role("alert")).to_contain_text("bad.csv: ")
    drop(page, "Add files", {"good.csv": table().to_csv(index=False)})
    assert train(page, server)["files"]["file"] == "good.csv"


def test_adapting_stores_one_model_with_a_name_and_a_mark(page, server):
    model = server.train({"records": table(80).to_dict("records"), **QUICK})["id"]
    page.goto(f"{server.url}/#/models/{model}")
    moved = table(80).assign(size=lambda frame: 1000 + frame["size"]).to_csv(index=False)
    drop(page, "Drop the cohort", {"other.csv": moved})
    labelled(page, "Values far out of range").select_option(label="answer anyway")
    control(page, "Name of the new model (optional)").fill("other site")
    button(page, "Adapt to other.csv").click()
    page.get_by_role("link", name="A new model").click()
    expect(page.get_by_role("heading", name="other site")).to_be_visible()
    assert [each["adapted_from"] for each in server.get("/models").json()["models"]].count(
        model
    ) == 1
    drift = server.post("/models/other site/drift", files={"file": moved}).json()
    assert next(c for c in drift["columns"] if c["name"] == "size")["new_range"][0] > 990
    page.goto(f"{server.url}/#/models")
    expect(page.get_by_text("before it was adapted")).to_be_visible()


def test_cancelling_and_comparing_with_two_workers(page, any_site):
    server = any_site.server("--no-worker")
    for _ in range(2):
        any_site.worker()
    page.goto(f"{server.url}/#/models/{server.submit(noise_job(10**7))}")
    expect(page.get_by_text("Fitting on all rows")).to_be_visible()
    body = {"records": table(120, patient=np.arange(120) // 2).to_dict("records"), **QUICK}
    ids = [server.train(body | more)["id"] for more in ({}, {"split": "random"})]
    button(page, "Cancel").click()
    expect(page.get_by_text("Training was cancelled.")).to_be_visible()
    page.goto(f"{server.url}/#/compare/{','.join(ids)}")
    row = page.get_by_role("row", name="The figure holds")
    expect(row.get_by_role("cell")).to_have_text(
        ["on new subjects (patient)", "on rows like these"]
    )
