"""From files to a model, in headless Chromium."""

import io
import re
from contextlib import closing

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.harness import eventually, noise_job
from tests.model.test_outcomes import cohort
from tests.ui.steps import (
    begin,
    button,
    choose_test,
    chromium,
    control,
    drop,
    labelled,
    overflow,
    settled,
    start_over,
    train,
    typed,
)


def table(rows=40, **more):
    rng, kinds = np.random.default_rng(0), np.arange(rows) % 2
    values = rng.normal(size=(rows, 4)).round(3) + kinds[:, None]
    frame = pd.DataFrame(values, columns=["size", "mass, kg", "age", "leak"])
    return frame.assign(
        site=np.where(np.arange(rows) % 4 < 2, "north", "south"),
        **more,
        label=np.where(kinds, "ill", "well"),
    )


def study_files():
    frame = table(48).set_axis([f"s{row}" for row in range(48)]).rename_axis("id")
    frame["donor"] = [f"donor {row // 4}" for row in range(48)]
    return {
        "rna.csv": frame[["size", "mass, kg"]][:45].to_csv(),
        "protein.csv": frame[["age", "leak"]].T.to_csv(),
        "labels.csv": frame[["donor", "label"]][2:].to_csv(),
    }


def test_the_example_by_keyboard_on_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    button(page, "Breast cancer (3 views)").press("Enter")
    expect(page.get_by_text("3 views: mean (10), error (10), worst (10).")).to_be_visible()
    assert overflow(page) <= 0
    choose_test(page, "quick, but optimistic")
    control(page, "Model name").press("Enter")
    expect(page.get_by_role("heading", name="Which views matter")).to_be_visible()
    expect(page.get_by_role("img", name="Map of the samples, by class")).to_be_visible()
    assert overflow(page) <= 0


def test_a_study_shows_how_its_files_join_and_is_kept_as_an_upload(page, server):
    begin(page, server, study_files())
    expect(
        page.get_by_text("2 columns · 43 matched · 3 lacking this view · 2 unlabelled")
    ).to_be_visible()
    labelled(page, "Groups").select_option("donor")
    expect(page.get_by_text("Joined on “id” and this file's header.")).to_be_visible()
    choose_test(page, "quick, but optimistic")
    model = train(page, server)
    assert (model["request"]["group_column"], model["id_column"]) == ("donor", "id")
    for heading in ("Accuracy by group", "The same map, by group", "Misclassified samples"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    drop(page, "Drop new rows", {"rna.csv": study_files()["rna.csv"]})
    expect(page.get_by_text("lacks protein").first).to_be_visible()
    page.get_by_role("link", name="Uploads").click()
    page.get_by_role("link", name="Train on it").first.click()
    expect(page.get_by_text("43 matched")).to_be_visible()
    expect(labelled(page, "Groups").locator("option:checked")).to_have_text("donor")
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("(optimistic)")


def test_a_test_file_is_known_by_its_name(page, server):
    parts = {"mice_test.csv": table(60)[40:], "mice_train.csv": table(60)[:40]}
    begin(page, server, {name: rows.to_csv(index=False) for name, rows in parts.items()})
    expect(control(page, "Test by")).not_to_contain_text("hold out")
    choose_test(page, "the test rows, and cross-validation")
    model = train(page, server)
    assert (model["n_rows"], model["optimistic"]) == (40, False)
    page.go_back()
    expect(page.get_by_role("row", name="mice_test.csv")).to_contain_text("test rows")
    expect(control(page, "Test by")).to_have_value("the test rows, and cross-validation")
    expect(control(page, "Model name")).to_have_value(model["name"])
    expect(page.get_by_text("will take over that name unless it is worse")).to_be_visible()
    assert train(page, server)["holdout_accuracy"] == model["holdout_accuracy"]


def test_choices_outlast_another_target_and_another_reading(page, server):
    begin(page, server, {"clinic.2024.csv": table().to_csv(index=False)})
    expect(control(page, "Model name")).to_have_value("clinic.2024")
    labelled(page, "Use leak").uncheck()
    typed(control(page, "Model name"), "kept")
    choose_test(page, "hold out 20%")
    for column, view in (("size", "body"), ("mass, kg", "body"), ("age", "time")):
        typed(control(page, "Find columns"), column)
        typed(control(page, "View to put them in"), view)
        button(page, "Put in view").click()
        settled(page)
    labelled(page, "Target").select_option("size")
    expect(page.get_by_role("alert")).to_contain_text("is continuous")
    expect(button(page, "Train")).to_be_disabled()
    labelled(page, "Target").select_option("site")
    page.get_by_text("Reading options").click()
    control(page, "Decimal mark").select_option(label="point")
    model = train(page, server)
    assert (model["name"], model["target"], model["request"]["holdout"]) == ("kept", "site", 0.2)
    assert model["request"]["views"] == {
        "body": ["size", "mass, kg"],
        "time": ["age"],
        "other columns": ["label"],
    }
    assert "leak" not in model["columns"]


def test_errors_are_plain_and_name_controls_that_exist(page, server):
    begin(page, server, {"cat.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40)})
    expect(page.get_by_role("alert")).to_contain_text("The file is a picture")
    start_over(page, {"a.csv": "a;c\n1,234;x\n2,500;y\n"})
    expect(page.get_by_role("alert")).to_contain_text("Set “Decimal mark” (Reading options)")
    page.get_by_text("Reading options", exact=True).click()
    control(page, "Decimal mark").select_option(label="comma")
    typed(control(page, "Model name"), "a/b")
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("A name has up to 100 characters, no slash")
    start_over(page, {"b.csv": table().to_csv(index=False)})
    expect(control(page, "Model name")).to_have_value("b")
    expect(control(page, "Decimal mark")).to_have_value("detect")


def test_any_column_of_a_wide_table_can_be_reached(page, server):
    wide = pd.DataFrame(np.random.default_rng(0).integers(9, size=(12, 2500))).add_prefix("g")
    begin(page, server, {"wide.csv": wide.assign(label=["a", "b"] * 6).to_csv(index=False)})
    typed(control(page, "Find columns"), "g2499")
    labelled(page, "Use g2499").uncheck()
    expect(page.get_by_text("Using 2,499 of 2,500 columns.")).to_be_visible()


def test_progress_and_cancel(page, server):
    page.goto(f"{server.url}/#/models/{server.submit(noise_job(10**7))}")
    expect(page.get_by_text("Fitting on all rows")).to_be_visible()
    button(page, "Cancel").click()
    expect(page.get_by_text("Training was cancelled.")).to_be_visible()


def test_the_example_study_asks_a_reviewers_questions(page, server):
    page.goto(server.url)
    button(page, "A made-up study (4 files)").click()
    expect(labelled(page, "Measurements of rna")).to_have_value("counts or proportions")
    expect(page.get_by_text("“covariate” to judge the model against it")).to_be_visible()
    for column in ("age", "site"):
        labelled(page, f"Role of {column}").select_option("covariate")
        settled(page)
    expect(page.get_by_text("3 views: rna (200), protein (40), metabolites (60).")).to_be_visible()
    usual = page.get_by_text("Training will take").text_content()
    labelled(page, "Could it be chance?").check()
    expect(page.get_by_text("Training will take")).not_to_have_text(usual)
    labelled(page, "Would a few columns do?").check()
    labelled(page, "Would more samples help?").check()
    settled(page)
    button(page, "Train").click()
    button(page, "Cancel").click()
    asked = server.model(page.url.rpartition("/")[2])["request"]
    assert [asked[name] for name in ("covariates", "panel", "permutations", "learning_curve")] == [
        ["age", "site"],
        [5, 10, 30],
        99,
        True,
    ]
    expect(page.get_by_text("Training was cancelled.")).to_be_visible()


def test_the_views_are_the_servers_whatever_is_merged_or_added(page, server):
    files = study_files()
    files["labels.csv"] = files["labels.csv"].replace("donor", "ward")
    server.train(file=table().to_csv(index=False), name="labels", spec='{"params": {"alpha": 1}}')
    begin(page, server, files)
    expect(control(page, "Model name")).to_have_value(re.compile(r"labels-\d"))
    labelled(page, "Use leak").uncheck()
    settled(page)
    labelled(page, "Use ward").check()
    settled(page)
    typed(labelled(page, "View of age"), "rna\n")
    expect(page.get_by_text("2 views: other columns (1), rna (3).")).to_be_visible()
    drop(page, "Add files", {"copy.csv": files["protein.csv"]})
    expect(page.get_by_text("3 views: other columns (1), rna (3), copy (2).")).to_be_visible()
    expect(labelled(page, "Use protein:leak")).not_to_be_checked()
    choose_test(page, "quick, but optimistic")
    weights = server.get(f"/models/{train(page, server)['id']}/kernel-weights").json()
    assert [view["name"] for view in weights["views"]] == ["other columns", "rna", "copy"]


def test_no_target_is_changed_in_silence_and_there_is_always_a_way_on(page, server):
    frame = table().assign(dose=np.linspace(0, 1, 40) ** 2).rename(columns={"label": "state"})
    frame = frame[["size", "age", "state", "dose"]]
    begin(page, server, {"a.csv": "x\0\0\0", "b.csv": frame.to_csv(index=False)})
    expect(page.get_by_role("alert")).to_be_visible()
    button(page, "Remove a.csv").click()
    expect(page.get_by_text("The last column, 'dose', is continuous").first).to_be_visible()
    labelled(page, "Groups").select_option("state")
    expect(page.get_by_role("alert")).to_contain_text("'state' is the target")
    page.route("**/preview", lambda route: route.abort())
    button(page, "Forget my choices").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute("**/preview")
    button(page, "Try again").click()
    expect(button(page, "Train")).to_be_enabled()


def test_an_upload_is_kept_just_if_it_is_trained_on(page, server):
    def uploads():
        return [each["name"] for each in server.get("/datasets?light=true").json()["datasets"]]

    begin(page, server, {"reloaded.csv": table().to_csv(index=False)})
    expect(button(page, "Train")).to_be_visible()
    page.reload()
    eventually(lambda: "reloaded.csv" not in uploads())
    drop(page, "Drop the files of a study", {"left.csv": table().to_csv(index=False)})
    choose_test(page, "quick, but optimistic")
    settled(page)
    held = []
    page.route("**/train", lambda route: held.append(route))
    button(page, "Train").click()
    eventually(lambda: page.wait_for_timeout(20) or held)
    page.get_by_role("link", name="Names").click()
    expect(page.get_by_role("heading", name="Names")).to_be_visible()
    held[0].continue_()
    eventually(lambda: page.wait_for_timeout(20) or server.model("left").get("dataset_id"))
    assert "left.csv" in uploads()


def test_an_event_from_the_form_to_its_curves_and_a_refused_column(page, server):
    rows, seen, _ = cohort(200)
    begin(page, server, {"relapse.csv": rows.assign(outcome=seen).to_csv(index=False)})
    labelled(page, "Time to the event").select_option("years")
    expect(page.get_by_role("alert")).to_contain_text("needs a horizon")
    typed(labelled(page, "Horizon"), "1\t")
    settled(page)
    labelled(page, "Groups").select_option(label="none: the rows are independent")
    model = train(page, server)
    assert (model["classes"], model["request"]["split"]) == ([1, "no event"], "random")
    expect(page.get_by_role("heading", name="Events over time")).to_be_visible()
    drop(page, "Drop new rows", {"new.csv": rows.assign(x0=1000 * rows["x0"]).to_csv(index=False)})
    expect(page.get_by_text("Column 'x0' holds values around").first).to_be_visible()
    labelled(page, "Values far out of range").select_option(label="answer anyway")
    expect(page.get_by_text("Predicted 200 rows.")).to_be_visible()


def test_a_panel_shuffles_and_a_curve_from_the_form_to_their_answers(page, server):
    begin(page, server, {"asked.csv": table(60).to_csv(index=False)})
    for question in ("Would a few columns do?", "Would more samples help?", "Could it be chance?"):
        labelled(page, question).check()
        settled(page)
    typed(labelled(page, "Shuffles"), "4")
    page.keyboard.press("Tab")
    expect(page.get_by_text("The least p-value that 4 can give is 0.20.")).to_be_visible()
    train(page, server)
    for answer in (
        r"(Probably( not)?|too few to tell): 1 column gave [\d.]+%, and all 5 gave",
        r"p = 0.2: 0 of 4 shuffles .* the least p",
        r"(Probably( not much)?|too few to tell): from \d+ to 48 training rows",
    ):
        expect(page.get_by_text(re.compile(answer))).to_be_visible()


def test_the_suggested_name_is_free_and_follows_the_files(page, server):
    running = server.submit(noise_job(10**7, name="sheet"))
    files = study_files()
    begin(page, server, {"rna.csv": files["rna.csv"]})
    expect(control(page, "Model name")).to_have_value("rna")
    drop(page, "Add files", {"clinical.csv": files["labels.csv"], "p.csv": files["protein.csv"]})
    expect(labelled(page, "Role of clinical.csv")).to_have_value("labels")
    expect(control(page, "Model name")).to_have_value("clinical")
    start_over(page, {"sheet.csv": table().to_csv(index=False)})
    expect(control(page, "Model name")).to_have_value("sheet-2")
    server.delete(f"/models/{running}")


def test_the_form_outlasts_other_pages_a_deleted_upload_and_a_cancel(page, server):
    begin(page, server, {"lasting.csv": table().to_csv(index=False)})
    labelled(page, "Use leak").uncheck()
    labelled(page, "Could it be chance?").check()
    settled(page)
    page.get_by_role("link", name="Uploads").click()
    stale = button(page.get_by_role("row", name="lasting.csv"), "Delete")
    expect(stale).to_be_visible()
    server.delete(f"/datasets/{server.get('/datasets').json()['datasets'][0]['id']}")
    stale.click()
    expect(page.get_by_text("lasting.csv")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("Drop the files of a study")).to_have_count(0)
    expect(labelled(page, "Use leak")).not_to_be_checked()
    button(page, "Train").click()
    button(page, "Cancel").click()
    page.get_by_role("link", name="Train another").click()
    labelled(page, "Could it be chance?").uncheck()
    drop(page, "Add files", {"newer.csv": table(44).to_csv(index=False)})
    expect(page.get_by_text("44 rows, read as csv")).to_be_visible()
    model = train(page, server)
    assert (model["name"], model["n_rows"], "leak" in model["columns"]) == ("lasting", 44, False)


def test_what_was_detected_can_be_changed(page, server):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 6)).repeat(4, axis=0) + rng.normal(size=(120, 6)) / 9)
    frame = frame.add_prefix("x").assign(
        id=[f"r{n * 7919 % 1000}" for n in range(120)],
        patient=np.repeat([f"p{n}" for n in range(30)], 4),
        label=np.repeat(rng.choice(["a", "b"], 30), 4),
    )
    begin(page, server, {"visits.csv": frame.to_csv(index=False)})
    expect(labelled(page, "Groups")).to_have_value("patient (detected)")
    expect(page.get_by_text("are treated as one group")).to_be_visible()
    labelled(page, "Groups").select_option(label="none: the rows are independent")
    expect(page.get_by_text("are treated as one group")).to_have_count(0)
    labelled(page, "Role of id").select_option("feature")
    settled(page)
    expect(labelled(page, "Role of id")).to_have_value("feature")
    labelled(page, "Role of label").select_option("group")
    expect(page.get_by_text("It cannot start yet. Column 'label' is the target")).to_be_visible()


def test_test_rows_are_checked_before_training(page, server):
    parts = {"test.csv": table().drop(columns="age"), "train.csv": table(60)}
    begin(page, server, {name: rows.to_csv(index=False) for name, rows in parts.items()})
    expect(page.get_by_role("alert")).to_contain_text("lacks columns that the model needs: 'age'")
    expect(button(page, "Train")).to_be_disabled()


def test_finding_more_of_a_rare_class(page, server):
    frame = table(200).drop(columns="site")
    frame["label"] = np.where(frame["size"] + np.sin(np.arange(200) ** 2) > 2.2, "ill", "well")
    begin(page, server, {"screening.csv": frame.to_csv(index=False)})
    usual = train(page, server)
    page.get_by_text("Find more of one class").click()
    control(page, "Class to find").select_option("ill")
    expect(page.get_by_text(re.compile(r"that found 9\d.\d% of ill"))).to_be_visible()
    with page.expect_response("**/predict") as reply:
        drop(page, "Drop new rows", {"new.csv": frame.to_csv(index=False)})
    rows = frame.to_dict("records")
    found = reply.value.json()["predictions"]
    assert found.count("ill") > server.predict(usual["id"], records=rows)["predictions"].count(
        "ill"
    )
    button(page, "Train again, and keep this").click()
    eventually(lambda: page.wait_for_timeout(50) or server.model("screening")["id"] != usual["id"])
    assert server.predict("screening", records=rows)["predictions"] == found


def test_back_from_the_api_page_finds_the_form_in_the_browsers_cache(server, tmp_path, browser):
    """Playwright turns that cache off, and cannot follow a page out of it. So the page itself
    presses Train when it is shown again."""
    cached = browser.browser_type.launch(
        executable_path=chromium(), ignore_default_args=["--disable-back-forward-cache"]
    )
    with closing(cached):
        page = cached.new_page()
        page.folder = tmp_path
        begin(page, server, {"from the cache.csv": table().to_csv(index=False)})
        expect(button(page, "Train")).to_be_enabled()
        settled(page)
        page.evaluate(
            "addEventListener('pageshow', () => document.querySelector('form').requestSubmit())"
        )
        page.get_by_role("link", name="API").click()
        expect(page.locator('[data-path="/predict"]')).to_be_visible()
        page.evaluate("history.back()")
        eventually(lambda: server.model("from the cache").get("dataset_id"))


def test_the_form_never_deletes_an_upload_that_is_in_use(page, server):
    begin(page, server, {"shared.csv": table().to_csv(index=False)})
    expect(button(page, "Train")).to_be_enabled()
    page.get_by_role("link", name="Uploads").click()
    page.get_by_role("row", name="shared.csv").get_by_role("link").click()
    expect(button(page, "Train")).to_be_enabled()
    stored = page.url.rpartition("/")[2]
    server.train({"dataset_id": stored, "nested": False})
    with page.expect_response(lambda reply: reply.request.method == "DELETE"):
        button(page, "Start over").click()
    assert server.get(f"/datasets/{stored}").status_code == 200


def test_training_again_hides_no_choice_and_drops_none(page, server):
    frame = table(room=np.arange(40) // 4)
    stored = server.post("/datasets", files={"file": frame.to_csv(index=False)}).json()["id"]
    model = server.train({"dataset_id": stored, "group_column": "room", "costs": {"ill": 3}})
    page.goto(f"{server.url}/#/again/{model['id']}")
    button(page, "Leave out costs").click()
    renamed = "A title\n" + frame.rename(columns={"room": "ward"}).to_csv(index=False)
    drop(page, "Add files", {"new.csv": renamed})
    expect(page.get_by_role("alert")).to_contain_text("'room'")
    labelled(page, "Groups").select_option("ward")
    asked = train(page, server)["request"]
    assert (asked["group_column"], asked.get("costs")) == ("ward", None)


def test_reading_options_reach_the_test_rows(page, server):
    def workbook(n_rows):
        content = io.BytesIO()
        with pd.ExcelWriter(content, engine="openpyxl") as writer:
            table(n_rows + 10).to_excel(writer, sheet_name="raw", index=False)
            table(n_rows).to_excel(writer, sheet_name="clean", index=False)
        return content.getvalue()

    begin(page, server, {"train.xlsx": workbook(40), "test.xlsx": workbook(20)})
    expect(button(page, "Train")).to_be_enabled()
    page.get_by_text("Reading options", exact=True).click()
    typed(control(page, "Sheet"), "clean\n")
    expect(page.get_by_text("40 rows, read as xlsx")).to_be_visible()
    assert server.get(f"/models/{train(page, server)['id']}/report").json()["holdout"]["rows"] == 20


def test_the_form_shows_each_role_with_its_reason_and_a_click_overrules_it(page, server):
    frame = table(year=2000 + np.arange(40) * 7 % 13, MRN=np.arange(40) * 17 % 41)
    begin(page, server, {"ward.csv": frame.to_csv(index=False)})
    expect(labelled(page, "Role of year")).to_have_value("doubtful")
    expect(page.get_by_text("New rows may be later than these.")).to_be_visible()
    expect(page.get_by_text("It tells the rows apart, and measures nothing.")).to_be_visible()
    for role in ("feature", "doubtful", "feature"):
        labelled(page, "Role of year").select_option(role)
        settled(page)
        expect(page.get_by_text("New rows may be later than these.")).to_have_count(
            int(role == "doubtful")
        )
    model = train(page, server)
    assert (model["doubtful"], "year" in model["columns"]) == ([], True)
