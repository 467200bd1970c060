import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.harness import require


def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    return require(found, "Chromium is not installed")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def labelled(page, label):
    return page.get_by_label(label, exact=True)


def control(page, label):
    """The select or input inside a label."""
    return page.locator(f"label:text-is('{label}') > :is(select, input)")


def typed(box, text):
    """With real keys, in place of what it holds."""
    box.click()
    box.press("ControlOrMeta+a")
    box.page.keyboard.type(text)


def drop(page, zone, files):
    """As from the desktop."""
    folder = Path(tempfile.mkdtemp(dir=page.folder))
    for name, content in files.items():
        (folder / name).write_bytes(content if type(content) is bytes else content.encode())
    target = page.get_by_label(zone).last
    target.hover()
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(folder / name) for name in files], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        session.send("Input.dispatchDragEvent", {"type": step, "data": data, **place})
    session.detach()


def settled(page):
    expect(page.locator("form[aria-busy], .loading")).to_have_count(0)


def begin(page, server, files):
    page.goto(server.url)
    drop(page, "Drop the files of a study", files)


def choose_test(page, label):
    page.get_by_text("More options").click()
    control(page, "Test by").select_option(label=label)


def start_over(page, files):
    button(page, "Start over").click()
    drop(page, "Drop the files of a study", files)


def train(page, server):
    """Press Train, wait for the results, and give the model."""
    button(page, "Train").click()
    expect(page.get_by_role("heading", name="How good it is")).to_be_visible()
    return server.model(page.url.rpartition("/")[2])


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")
