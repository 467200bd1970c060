"""Using and managing models, in headless Chromium."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from mklserve import Client
from tests.api.test_main_job import FIXED, TINY
from tests.api.test_production import QUICK
from tests.ui.steps import button, control, drop, labelled
from tests.ui.test_training import study_files, table

HOSTILE = '=HYPERLINK("x")<img src=x onerror=alert(1)>'
SPEC = json.dumps({**QUICK, "evaluate": True})


def downloaded(page, label):
    with page.expect_download() as download:
        button(page, label).click()
    return download.value.suggested_filename, Path(download.value.path()).read_text("utf-8-sig")


def test_predicting_retesting_and_sharing(page, server, tmp_path):
    frame = table(90, id=[f"p{row}" for row in range(90)]).rename(columns={"age": "<b>age</b>"})
    frame["label"] = np.array(["+ve", "-ve", HOSTILE])[np.arange(90) % 3]
    frame["size"] += 4 * (np.arange(90) % 3)
    content = frame.to_csv(index=False)
    page.goto(f"{server.url}/#/models/{server.train(file=content, spec=SPEC)['id']}")
    expect(page.get_by_role("rowheader", name=HOSTILE).first).to_be_visible()

    button(page, "Predict").click()
    expect(page.get_by_role("alert")).to_have_text("Fill in at least one value.")
    control(page, "size").fill("4,1")
    control(page, "site").select_option("north")
    button(page, "Predict").click()
    expect(page.get_by_text("Prediction: -ve")).to_be_visible()
    expect(page.get_by_text("These columns are empty: 'mass, kg'")).to_be_visible()
    control(page, "leak").fill("5,750")
    expect(page.get_by_text("Prediction:")).to_have_count(0)
    button(page, "Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("In '5,750' the mark may stand for")

    drop(page, "Drop new rows", {"new.v2.csv": content.replace("north", "nroth")})
    expect(page.get_by_text("does not know: 'nroth'")).to_be_visible()
    name, text = downloaded(page, "Download CSV")
    assert (name, text[:14]) == ("new.v2-predictions.csv", "id,prediction,")
    assert all(start in text for start in ("\np0,+ve,", "\np1,-ve,", "\np2,\"'=HYPERLINK"))
    drop(page, "Drop labelled rows", {"test.csv": frame[:1].to_csv(index=False)})
    expect(page.get_by_text("accuracy on 1 row", exact=False)).to_be_visible()
    drop(
        page,
        "Drop recent rows",
        {"moved.csv": frame.assign(leak=frame["leak"] + 5).to_csv(index=False)},
    )
    expect(page.get_by_text("1 column has drifted.")).to_be_visible()

    curve = page.locator(".chart .line").first
    stroke = curve.evaluate("node => getComputedStyle(node).stroke")
    page.emulate_media(color_scheme="dark")
    expect(curve).not_to_have_css("stroke", stroke)
    (tmp_path / "report.html").write_text(downloaded(page, "Download report")[1])
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_role("rowheader", name="<b>age</b>")).to_be_visible()


def test_names_the_list_and_imports(page, site):
    server = site.server()
    first, second = (server.train({**TINY, **FIXED, "name": "churn"})["id"] for _ in range(2))
    page.goto(f"{server.url}/#/models")
    for model_id in (first, second):
        labelled(page, f"Select churn · {model_id[:6]}").check()
    button(page, "Compare").click()
    expect(page.get_by_role("columnheader", name=f"churn · {first[:6]}")).to_be_visible()

    page.get_by_role("link", name="Names").click()
    button(page, "Roll back").click()
    expect(page.get_by_text(f"Stands for {first[:6]}.")).to_be_visible()
    button(page, "Unpin").click()
    expect(page.get_by_text(f"Stands for {second[:6]}.")).to_be_visible()

    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("serving")).to_be_visible()
    page.route("**/models?*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    export = server.get(f"/models/{first}/export").content
    server.delete(f"/models/{first}")
    page.unroute("**/models?*")
    expect(page.get_by_text(first[:6])).to_have_count(0)
    drop(page, "Drop an export", {"model.npz": export})
    expect(page.get_by_text("Its accuracy was not measured").first).to_be_visible()
    button(page, "Delete").click()
    expect(page.get_by_role("heading", name="Models", exact=True)).to_be_visible()
    assert server.get("/models").json()["total"] == 1


def test_a_key_that_may_only_predict_can_do_so(page, site):
    server = site.server(api_key="full", predict_key="only")
    server.train({**TINY, **FIXED, "name": "churn"})
    page.goto(f"{server.url}/#/models")
    button(page, "Cancel").click()
    button(page, "Try again").click()
    for key in ("wrong", "only"):
        labelled(page, "API key").fill(key)
        page.keyboard.press("Enter")
    page.get_by_role("link", name="Predict").click()
    control(page, "Model name or id").fill("churn")
    drop(page, "Drop new rows", {"rows.csv": "x0,x1\n6,6\n"})
    expect(page.get_by_text("Predicted 1 row.")).to_be_visible()
    button(page, "Change key").click()
    labelled(page, "API key").fill("full")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("serving")).to_be_visible()


@pytest.mark.parametrize("source", ["holdout", "study", "json"])
def test_the_snippets_run_as_shown_and_leave_the_name_alone(page, server, tmp_path, source):
    files = {
        "it's, a table.csv": table().to_csv(index=False),
        "test.csv": table(20).to_csv(index=False),
    }
    for name, content in (files | study_files()).items():
        (tmp_path / name).write_text(content)
    data, options, count = {
        "holdout": (tmp_path / "it's, a table.csv", {"holdout_data": tmp_path / "test.csv"}, 40),
        "study": (
            tmp_path / "labels.csv",
            {"view_files": [tmp_path / "rna.csv"], "drop": ["donor"]},
            46,
        ),
        "json": (table().to_dict("records"), {}, 1),
    }[source]
    with Client(server.url) as client:
        model = client.train(data, name=f"snippet {source}", target="label", **QUICK, **options)
    page.goto(f"{server.url}/#/models/{model.id}")
    page.get_by_text("The same in curl and Python").click()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, program in (("curl", "bash"), ("Python", sys.executable)):
        button(page, f"Copy {language}").click()
        code = page.evaluate("navigator.clipboard.readText()")
        assert code == labelled(page, f"{language} code").text_content()
        output = subprocess.check_output([program, "-c", code], cwd=tmp_path, env=env, text=True)
        found = (
            json.loads(output.replace("'", '"'))
            if language == "Python"
            else json.loads(output)["predictions"]
        )
        assert len(found) == count
    assert server.model(model.name)["id"] == model.id


def test_a_confusion_matrix_of_many_long_labels_is_not_clipped(page, server):
    labels = np.repeat([f"a rather long class {n}" for n in range(26)], 5)
    frame = pd.DataFrame({"x": np.arange(130) // 5 + np.arange(130) % 5 / 9, "label": labels})
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(
        f"{server.url}/#/models/{server.train(file=frame.to_csv(index=False), spec=SPEC)['id']}"
    )
    holder = page.locator(".scroll:has(.confusion)")
    assert holder.evaluate("node => node.scrollWidth - node.clientWidth") <= 0


def test_the_api_docs_need_no_cdn(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.locator('[data-path="/predict"]')).to_be_visible()
