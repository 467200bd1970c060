from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def labelled(page, label):
    return page.get_by_label(label, exact=True)


def control(page, label):
    """The select or input inside a label."""
    return page.locator(f"label:text-is('{label}') > :is(select, input)")


def drop(page, zone, files):
    page.get_by_label(zone).last.set_input_files(
        [
            {"name": name, "mimeType": "text/csv", "buffer": c if type(c) is bytes else c.encode()}
            for name, c in files.items()
        ]
    )


def begin(page, server, files):
    page.goto(server.url)
    drop(page, "Drop the files of a study", files)


def train(page, server):
    """Press Train, wait for the results, and give the model."""
    button(page, "Train").click()
    expect(page.get_by_role("heading", name="How good it is")).to_be_visible()
    return server.model(page.url.rpartition("/")[2])


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")
