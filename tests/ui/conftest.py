import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.ui.steps import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium())
        yield launched
        launched.close()


@pytest.fixture
def page(browser, tmp_path):
    """Fails the test on a script error, or a request that leaves the server."""
    opened, problems = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    opened.set_default_timeout(30_000)
    opened.folder, opened.confirmed = tmp_path, []
    opened.on("pageerror", problems.append)
    opened.on(
        "console",
        lambda message: "Content Security" in message.text and problems.append(message.text),
    )
    opened.on(
        "request",
        lambda r: (
            re.match(r"(blob:)?http://127.0.0.1|data:|file:", r.url) or problems.append(r.url)
        ),
    )

    def answer(dialog):
        (opened.confirmed if dialog.type in ("confirm", "beforeunload") else problems).append(
            dialog.message
        )
        dialog.accept()

    opened.on("dialog", answer)
    yield opened
    opened.close()
    assert problems == []
