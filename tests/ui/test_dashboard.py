"""The whole flow, in headless Chromium."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import noise_job, require

HOSTILE = '=HYPERLINK("x")<img src=x onerror=alert(1)>'
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    """Fails the test on a script error, or a request that leaves the server."""
    program = require(
        shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium is not installed"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        opened, problems = browser.new_page(), []
        opened.on("pageerror", problems.append)
        opened.on(
            "console",
            lambda message: "Content Security" in message.text and problems.append(message.text),
        )
        opened.on(
            "request",
            lambda r: re.match(r"(blob:)?http://127.0.0.1|data:", r.url) or problems.append(r.url),
        )
        opened.on(
            "dialog",
            lambda dialog: dialog.accept() if dialog.type == "confirm" else problems.append(dialog),
        )
        yield opened
        browser.close()
    assert problems == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def drop(page, content):
    page.locator("input[type=file]").set_input_files(
        {"name": "rows.csv", "mimeType": "text/csv", "buffer": content}
    )


def test_from_the_example_to_results_by_keyboard_on_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    button(page, "Breast cancer (3 views)").press("Enter")
    expect(page.get_by_label("Views")).to_have_value(
        "mean = mean_*\nerror = error_*\nworst = worst_*"
    )
    page.get_by_label("Model name").press("Enter")
    expect(page.get_by_role("heading", name="Which views matter")).to_be_visible()
    expect(page.locator(".chart .cartesianlayer")).to_have_count(3)
    expect(page.locator("pre").first).to_contain_text('"views":{"mean":["mean_*"]')
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_upload_predict_compare_and_delete_with_a_key(page, site, iris_csv):
    server = site.server(api_key="secret")
    quoted = '"' + HOSTILE.replace('"', '""') + '"'
    content = iris_csv.replace(b"setosa", quoted.encode()).replace(b"sepal_width", b"<b>width</b>")
    page.goto(f"{server.url}/#/models")
    for key in ("wrong", "secret"):
        page.get_by_label("API key", exact=True).fill(key)
        page.keyboard.press("Enter")
    expect(page.get_by_text("No models yet")).to_be_visible()

    page.get_by_role("link", name="Train a model").click()
    drop(page, b"a,b,c\n1,2,x\n3,y\n5,6,x\n")
    expect(page.get_by_role("alert")).to_contain_text("line 3")
    drop(page, content)
    expect(page.get_by_role("cell", name="<b>width</b>", exact=True)).to_be_visible()
    button(page, "Train").click()
    expect(page.get_by_role("rowheader", name=HOSTILE)).to_be_visible()

    page.get_by_label("petal_length").fill("6.5")
    page.get_by_label("petal_width").fill("2.3")
    button(page, "Predict").click()
    expect(page.get_by_text("Prediction: virginica")).to_be_visible()
    drop(page, content)
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    lines = Path(download.value.path()).read_text("utf-8-sig").splitlines()
    assert len(lines) == 151
    assert lines[1].startswith("\"'=HYPERLINK")

    server.train(file=iris_csv, name="other", spec=json.dumps({"holdout": 0.2}))
    for action, result in (("Compare", "Holdout accuracy"), ("Delete", "No models yet")):
        page.get_by_role("link", name="Models").click()
        page.get_by_label("Select rows").check()
        page.get_by_label("Select other").check()
        button(page, action).click()
        expect(page.get_by_text(result)).to_be_visible()


def test_progress_and_cancel(page, server):
    page.goto(f"{server.url}/#/models/{server.submit(noise_job(10**7))}")
    expect(page.get_by_text("Fitting on all rows")).to_be_visible()
    button(page, "Cancel").click()
    expect(page.get_by_text("Training was cancelled.")).to_be_visible()


def test_the_api_docs_need_no_cdn(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.locator('[data-path="/predict"]')).to_be_visible()
