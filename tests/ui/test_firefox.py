"""One journey in a second browser."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.harness import require
from tests.ui.test_training import study_files

pytestmark = pytest.mark.slow


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = require(shutil.which("firefox-esr"), "Firefox is not installed")
    options.add_argument("-headless")
    driver = require(shutil.which("geckodriver"), "geckodriver is not installed")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(45)
        yield browser


def test_from_files_to_predictions_and_the_report(firefox, server, tmp_path):
    def find(path):
        return firefox.find_element(By.XPATH, path)

    def choose(zone, names):
        paths = "\n".join(str(tmp_path / name) for name in names)
        find(f"//input[starts-with(@aria-label, '{zone}')]").send_keys(paths)

    for name, content in study_files().items():
        (tmp_path / name).write_text(content)
    firefox.get(server.url)
    choose("Drop the files of a study", study_files())
    find("//text()[contains(., '43 matched')]/..")
    name = find("//form[not(@aria-busy)]//label[text()='Model name']/input")
    name.clear()
    name.send_keys("in firefox", webdriver.Keys.ENTER)
    find("//*[text()='How good it is']")
    model = server.model("in firefox")
    assert firefox.current_url.endswith(model["id"])

    choose("Drop new rows", ["rna.csv"])
    find("//text()[contains(., 'lacks protein')]/..")
    report = tmp_path / "report.html"
    report.write_text(server.get(f"/models/{model['id']}/report.html").text)
    firefox.get(report.as_uri())
    assert find("//*[@aria-label='ROC curve of each class']").size["height"] > 50
