"""Using and managing models, in headless Chromium."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from mklserve import Client
from tests.api.test_main_job import FIXED, TINY
from tests.api.test_production import QUICK
from tests.harness import eventually, noise_job
from tests.ui.steps import button, control, drop, labelled, overflow, typed
from tests.ui.test_training import study_files, table

HOSTILE = '=HYPERLINK("x")<img src=x onerror=alert(1)>'
SPEC = json.dumps({**QUICK, "evaluate": True})


def downloaded(page, label, role="button"):
    with page.expect_download() as download:
        page.get_by_role(role, name=label, exact=True).click()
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
    typed(control(page, "size"), "4,1")
    control(page, "site").select_option("north")
    button(page, "Predict").click()
    expect(page.get_by_text("Prediction: -ve")).to_be_visible()
    expect(page.get_by_text("These columns are empty: 'mass, kg'")).to_be_visible()
    typed(control(page, "leak"), "5,750")
    expect(page.get_by_text("Prediction:")).to_have_count(0)
    button(page, "Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("In '5,750' the mark may stand for")

    drop(page, "Drop new rows", {"new.v2.csv": content.replace("north", "nroth")})
    expect(page.get_by_text("does not know: 'nroth'")).to_be_visible()
    name, text = downloaded(page, "Download CSV")
    assert (name, text[:14]) == ("new.v2-predictions.csv", "id,prediction,")
    assert all(start in text for start in ("\np0,+ve,", "\np1,-ve,", "\np2,\"'=HYPERLINK"))
    drop(page, "Drop labelled rows", {"test.csv": frame[:1].to_csv(index=False)})
    expect(page.get_by_text("accuracy on 1 row of test.csv. In training it was")).to_be_visible()
    drop(page, "Drop labelled rows", {"t.csv": content.replace(",label", ",truth")})
    typed(control(page, "Column of the labels"), "truth\n")
    expect(page.get_by_text("accuracy on 90 rows")).to_be_visible()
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
    name, drawing = downloaded(page, "ROC curve of each class, as SVG", "link")
    texts = [node.text for node in ElementTree.fromstring(drawing).iterfind(".//{*}text")]
    assert (name, "var(" in drawing) == ("roc-curve-of-each-class.svg", False)
    assert any(text.startswith(HOSTILE) for text in texts)
    assert "\n\"'=HYPERLINK" in downloaded(page, "ROC curve of each class, as CSV", "link")[1]


def test_files_to_predict_may_come_in_any_order_and_keep_their_ids(page, server):
    files = study_files()
    views = [("view_files", (name, files[name])) for name in ("rna.csv", "protein.csv")]
    sheet = [("file", ("labels.csv", files["labels.csv"]))]
    model = server.post("/train?wait=60", files=sheet + views, data={"spec": SPEC}).json()
    page.goto(f"{server.url}/#/predict")
    typed(control(page, "Model name or id"), model["id"])
    renamed = {
        "b.csv": files["protein.csv"],
        "a.csv": files["rna.csv"],
        "c.csv": files["labels.csv"],
    }
    drop(page, "Drop new rows", renamed)
    expect(page.get_by_text("Predicted 46 rows.")).to_be_visible()
    assert downloaded(page, "Download CSV")[0] == f"{model['id']}-predictions.csv"
    page.goto(
        f"{server.url}/#/models/{server.train(file=table().to_csv(index=False), spec=SPEC)['id']}"
    )
    button(page, "Predict with it").click()
    expect(labelled(page, "Drop new rows")).to_be_in_viewport()
    drop(page, "Drop new rows", {"new.csv": table(4, patient=list("wxyz")).to_csv(index=False)})
    assert "\nw," in downloaded(page, "Download CSV")[1]
    drop(page, "Drop new rows", {"new.csv": table(4, nest=[7, 7, 9, 5]).to_csv(index=False)})
    typed(control(page, "Column of the ids"), "nest\n")
    expect(page.get_by_role("rowheader", name="9", exact=True)).to_be_visible()
    assert "\n9," in downloaded(page, "Download CSV")[1]


def test_names_the_list_and_imports(page, server):
    body = {**TINY, **FIXED, "name": "abandonment"}
    first, second, _ = (server.train(body)["id"] for _ in range(3))
    page.route("**/names?*", lambda route: route.continue_(url=f"{server.url}/names?limit=1000"))
    page.goto(f"{server.url}/#/names")
    card = page.locator(".card", has=page.get_by_role("heading", name="abandonment"))
    button(card, f"Roll back to {second[:6]}").dblclick(delay=150)
    expect(button(card, f"Roll back to {first[:6]}")).to_be_visible()
    assert server.get("/names/abandonment").json()["model_id"] == second
    fourth = server.train(body)["id"]
    expect(control(card, "Model to pin")).to_contain_text(fourth[:6])
    button(card, "Unpin").click()
    expect(card.get_by_text(f"Stands for {fourth[:6]}.")).to_be_visible()

    page.get_by_role("link", name="Models").click()
    for model_id in (first, second, fourth):
        labelled(page, f"Select abandonment · {model_id[:6]}").check()
    page.route("**/models?*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    server.delete(f"/models/{second}")
    button(page, "Delete").click()
    eventually(lambda: page.wait_for_timeout(20) or server.model(first)["status"] == 404)
    assert "will then have no model to answer from" in page.confirmed[-1]
    page.unroute("**/models?*")
    expect(page.get_by_text(first[:6])).to_have_count(0)

    third = server.train(body)["id"]
    drop(page, "Drop an export", {"abandonment.npz": server.get(f"/models/{third}/export").content})
    expect(page.get_by_text(f"now stands for model {third[:6]}")).to_be_visible()
    button(page, "Import").click()
    expect(page.get_by_role("heading", name="abandonment")).to_be_visible()
    button(page, "Delete").click()
    expect(page.get_by_role("heading", name="Models", exact=True)).to_be_visible()
    assert server.get("/names/abandonment").json()["model_id"] == third


def test_the_list_keeps_its_page_and_its_ticks(page, site):
    server = site.server()
    first = server.train({**TINY, **FIXED})["id"]
    export = server.get(f"/models/{first}/export").content
    ids = [server.post("/models/import", files={"file": export}).json()["id"] for _ in range(50)]
    page.goto(f"{server.url}/#/models")
    labelled(page, f"Select {ids[-1]}").check()
    button(page, "Next").click()
    labelled(page, f"Select {first}").check()
    button(page, "Compare").click()
    expect(page.get_by_role("heading", name=f"Against {ids[-1]}")).to_be_visible()
    page.go_back()
    expect(labelled(page, f"Select {first}")).to_be_checked()


def test_a_page_that_wanted_the_key_goes_on_once_it_has_it(page, site):
    server = site.server(api_key="full", predict_key="only")
    page.goto(f"{server.url}/#/models/{server.submit(noise_job(10**7))}")
    typed(labelled(page, "API key"), "full\n")
    for key, complaint in (("only", "may only predict"), ("stale", "needs an API key")):
        expect(button(page, "Delete")).to_be_visible()
        page.evaluate("key => sessionStorage.setItem('mklserve-key', key)", key)
        if key == "stale":
            button(page.get_by_role("dialog"), "Cancel").click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        button(page, "Change key").click()
        typed(labelled(page, "API key"), "full\n")
    expect(page.get_by_role("progressbar")).to_be_visible()


def test_compare_pairs_the_models_and_breaks_no_name(page, server):
    views = {"mirna": ["size"], "methylation": ["age"], "protein": ["leak"]}
    specs = [{**json.loads(SPEC), "views": views, "name": "compared" * 12} for _ in range(3)]
    specs[0]["group_column"] = "site"
    ids = [server.train(file=table().to_csv(index=False), spec=json.dumps(s))["id"] for s in specs]
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(f"{server.url}/#/compare/{','.join(ids)}")
    expect(page.get_by_text("points of accuracy, and")).to_have_count(2)
    expect(page.get_by_role("row", name="Groups kept whole")).to_contain_text("yes, 2 by site")
    lines = """node => {
        const text = new Range();
        text.selectNodeContents(node);
        return text.getClientRects().length;
    }"""
    assert overflow(page) <= 0
    assert page.get_by_role("rowheader", name="methylation").evaluate(lines) == 1


def test_a_key_that_may_only_predict_can_do_so(page, site):
    server = site.server(api_key="full", predict_key="only")
    server.train({**TINY, **FIXED, "name": "churn"})
    page.goto(f"{server.url}/#/models")
    button(page, "Cancel").click()
    button(page, "Try again").click()
    for key in ("wrong", "only"):
        typed(labelled(page, "API key"), key)
        page.keyboard.press("Enter")
    page.get_by_role("link", name="Predict").click()
    typed(control(page, "Model name or id"), "churn")
    drop(page, "Drop new rows", {"rows.csv": "x0,x1\n6,6\n"})
    expect(page.get_by_text("Predicted 1 row.")).to_be_visible()
    button(page, "Change key").click()
    typed(labelled(page, "API key"), "typo\n")
    expect(page.get_by_text("That key was not accepted.")).to_be_visible()
    page.keyboard.press("Escape")
    assert "prediction" in downloaded(page, "Download CSV")[1]
    button(page, "Change key").click()
    with page.expect_response(lambda reply: reply.ok and "models" in reply.url):
        typed(labelled(page, "API key"), "full\n")
    expect(page.get_by_text("Predicted 1 row.")).to_be_visible()
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("serving")).to_be_visible()


@pytest.mark.parametrize(
    "source",
    ["holdout", "study", "json", "example", "own file", "own file under an example's name"],
)
def test_the_snippets_run_as_shown_and_leave_the_name_alone(page, server, tmp_path, source):
    files = {
        "it's, a table.csv": table().to_csv(index=False),
        "test.csv": table(20).to_csv(index=False),
        "example-mine.csv": table().to_csv(index=False),
        "example-wine.csv": table().to_csv(index=False),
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
        "own file": (tmp_path / "example-mine.csv", {}, 40),
        "own file under an example's name": (tmp_path / "example-wine.csv", {}, 40),
        "json": (table().to_dict("records"), {}, 1),
        "example": (tmp_path / "elsewhere" / "example-iris.csv", {"target": "species"}, 150),
    }[source]
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "example-iris.csv").write_text(server.get("/examples/iris.csv").text)
    with Client(server.url) as client:
        model = client.train(
            data, name=f"snippet {source}", **{"target": "label", **QUICK, **options}
        )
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
    assert {name: (tmp_path / name).read_text() for name in files} == files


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
