"""The app in real Chromium."""

import json
import re
from pathlib import Path

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from butfor._core.api import lending
from tests.web.serving import assert_verifies, serving, unpacked

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<script>alert(1)</script><img src=x>"
LOG = "sex,hired\n" + "f,yes\nf,no\nm,yes\nm,yes\n" * 40


def save(page, link, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name=link, exact=True).first.click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def press(page, name):
    """Reach a button with Tab alone, and press Enter."""
    target = page.get_by_role("button", name=name).first
    target.wait_for()
    for _ in range(120):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    return pytest.fail(f"Tab does not reach {name}")


def start(page, kind):
    page.locator(".need", has_text=kind).dblclick()


def upload(page, label, name, content):
    file = {"name": name, "mimeType": "text/plain", "buffer": content.encode()}
    page.get_by_label(f"Upload: {label}").set_input_files(file)


def follow(page, link):
    page.get_by_role("link", name=link, exact=True).first.click()


def folder_of(page, number, tmp_path):
    return unpacked(save(page, f"Download the folder of run {number}", tmp_path), tmp_path)


def verdict(page):
    return page.locator(".verdict h2")


def test_an_audit_from_upload_to_download(page, look, server, tmp_path):
    lending.write_lender(tmp_path, seed=0)
    table = pd.read_csv(tmp_path / lending.TABLE).rename(columns={"months": MARKUP})
    table.head(600).to_csv(tmp_path / lending.TABLE, index=False)
    look("home")
    press(page, "Audit a model Would")
    for label, name in (("Model", lending.MODEL), ("Table", lending.TABLE)):
        page.get_by_label(f"Upload: {label}").set_input_files(tmp_path / name)
        expect(page.get_by_label(label, exact=True)).to_have_value(name)
    expect(page.get_by_role("rowheader", name="loan")).to_be_visible()
    page.get_by_label("Values, one on each line: housing").fill("rents\nmortgage\nowns")
    page.get_by_label("Column with the true outcome").select_option("loan")
    page.get_by_label("each line: the decisions").fill("denied\napproved")
    expect(page.get_by_label("each line: housing")).to_have_value("rents\nmortgage\nowns")

    page.get_by_label(f"Type: {MARKUP}").select_option("Category")
    expect(page.get_by_label(f"each line: {MARKUP}")).to_have_value("12\n24\n36\n48\n60\n72")
    press(page, "Undo")
    expect(page.get_by_label(f"Greatest: {MARKUP}")).to_have_value("72")
    page.get_by_label("Protected: sex").press("Space")
    page.get_by_label("in the order that the model expects").check()
    press(page, "More options")
    page.get_by_label("Tolerance").fill("0,5")
    press(page, "More options")
    press(page, "Run the audit")
    expect(page.locator("[data-field=tolerance]")).to_contain_text("'0,5' is not a number")
    expect(page.get_by_label("Tolerance")).to_be_visible()  # folding hides no value
    look("audit-form")
    page.get_by_label("Tolerance").fill("")
    page.get_by_role("button", name="Run the audit").dblclick()
    expect(verdict(page)).to_contain_text("Unfair: changing only sex")
    look("audit")
    assert page.locator("main script, main img").count() == 0
    first = folder_of(page, 1, tmp_path)
    report = json.loads((first / "report.json").read_text("utf-8"))
    assert report["domain"]["features"][-1]["values"] == ["rents", "mortgage", "owns"]
    assert_verifies(first, server.workspace)

    follow(page, "Open a person")
    decisions = page.locator(".decisions tbody td:nth-of-type(1)")
    expect(decisions).to_have_text(["denied", "approved"])
    look("people")
    page.get_by_label("late_payments").fill("4")
    expect(decisions).to_have_text(["denied", "denied"])

    # Another file of the same name changes the draft, and no run.
    follow(page, "Set up")
    upload(page, "Model", lending.MODEL, "no model")
    expect(page.get_by_text("This is another version of lender.h5")).to_be_visible()
    follow(page, "Run 1")
    follow(page, "Fairer alternative")
    page.get_by_label("Accuracy that may be lost").fill("8")  # the labels are biased too
    press(page, "More options")
    page.get_by_label("Seconds to spend").fill("1")
    press(page, "Find the alternatives")
    blind = save(page, "Blind model", tmp_path).read_bytes()
    look("repair", audited=False)
    follow(page, "Try again")
    page.get_by_label("Seconds to spend").fill("600")
    press(page, "Find the alternatives")
    press(page, "Cancel")
    expect(page.get_by_text("It was cancelled, and has no result")).to_be_visible()
    follow(page, "run 2")
    page.reload()
    second = folder_of(page, 2, tmp_path)
    assert (second / "lender-blind.h5").read_bytes() == blind
    assert (second / lending.MODEL).read_bytes() == (tmp_path / lending.MODEL).read_bytes()
    assert_verifies(second, server.workspace)
    follow(page, "History")
    expect(page.get_by_role("rowheader")).to_contain_text(["Run 3", "Run 2", "Run 1"])


def test_a_log_from_upload_to_a_page_to_file_in_two_tabs(page, context, look, server, tmp_path):
    start(page, "Audit a log of decisions")
    press(page, "Make the report")
    expect(page.locator("[data-field=data]")).to_contain_text("“Log” is needed")
    upload(page, "Log", "log.csv", LOG)
    page.get_by_role("group", name="Protected columns").get_by_label("sex").check()
    page.get_by_label("The log holds").select_option("Scores or prices")
    page.get_by_label("Part the scores at").fill("no number, and soon hidden")
    page.get_by_label("The log holds").select_option("Decisions")
    page.get_by_label("Column of decisions").select_option("hired")
    page.get_by_label("Layout").select_option("New York's Local Law 144")
    page.get_by_label("Whose decisions").fill("Example Inc.")
    look("log-form")
    other = context.new_page()
    other.goto(page.url)
    expect(other.get_by_label("Whose decisions")).to_have_value("Example Inc.")
    press(page, "Make the report")
    expect(page.locator(".report")).to_contain_text("0.50")
    look("log")

    upload(other, "Log", "log.csv", LOG + "f,yes\n" * 80)
    expect(other.get_by_text("This is another version")).to_be_visible()
    other.get_by_role("button", name="Make the report").click()
    expect(other.locator(".report")).to_contain_text("0.75")
    first = folder_of(page, 1, tmp_path)
    assert (first / "log.csv").read_text() == LOG
    assert "Example Inc." in (first / "report.html").read_text("utf-8")
    assert_verifies(first, server.workspace)

    for tab, author in ((page, None), (other, None), (page, "One"), (other, "Another")):
        if author is None:
            tab.go_back()
            expect(tab.get_by_label("Column of decisions")).to_have_value("hired")
            continue
        with tab.expect_response(lambda got, own=author: own in (got.request.post_data or "")):
            tab.get_by_label("Who made the audit").fill(author)
    expect(other.get_by_text("also changed in another tab")).to_be_visible()
    other.get_by_role("button", name="Undo").click()
    expect(other.get_by_label("Who made the audit")).to_have_value("One")
    other.close()

    follow(page, "History")
    press(page, "Compare")
    expect(page.locator(".compared").last.locator(".changed th")).to_have_text(["Log (differs)"])
    look("comparison")


def test_a_finished_run_outlives_a_failure_a_dead_worker_and_a_crash(context, look, cli, tmp_path):
    form = {"data": "log.csv", "protected": ["sex"], "decision": "hired"}
    with serving(tmp_path / "workspace") as first:
        investigation = first.create("disparity").upload({"log.csv": LOG})
        headline = investigation.run("disparity", form)["result"]["headline"]
        assert "“" in investigation.run("disparity", form | {"decision": "sex"})["error"]
        in_use = cli("serve", "--port", 0, "--workspace", first.workspace)
        assert "another butfor serve uses it" in in_use.err
        for is_crash in (False, True):
            workers = psutil.Process(first.process.pid).children()
            for worker in workers:
                worker.suspend()  # so that the run cannot end first
            number = investigation.start("disparity", form)
            for process in [first.process] * is_crash + workers:
                process.kill()
            assert is_crash or "worker process died" in investigation.wait(number)["error"]
    with serving(first.workspace) as second, context.new_page() as page:
        page.goto(second.page_of(investigation, "/runs/4"))
        expect(page.get_by_role("alert")).to_have_text("The server stopped before this run ended.")
        follow(page, "run 1")
        expect(verdict(page)).to_have_text(headline)
        assert_verifies(folder_of(page, 1, tmp_path), first.workspace)


@pytest.mark.parametrize(
    ("kind", "verb", "found"),
    [
        ("Audit a log of decisions", "Make the report", "Black is hired at"),
        ("Explain refusals", "Give the reasons", "refusals"),
        ("Find a fairer alternative", "Find the alternatives", "provably ignores sex"),
        ("Find a fault in a network", "Find the suspects", "softmax"),
        ("Audit a model of text", "Run the audit", "Unfair: the same text"),
    ],
)
def test_a_sample_goes_from_the_start_page_to_a_verified_download(
    page, look, server, tmp_path, kind, verb, found
):
    name = kind.split()[-1]
    start(page, kind)
    page.get_by_role("button", name="Use a sample").click()
    expect(page.get_by_role("link", name=re.compile(r"Download \w+\.")).first).to_be_visible()
    expect(page.get_by_text("Reading the files")).to_have_count(0)
    look(f"{name}-form", audited=name == "refusals")  # the others have no control of their own
    page.get_by_role("button", name=verb).click()
    expect(verdict(page)).to_contain_text(found)
    look(name, audited=name in ("alternative", "text"))  # these have plots and marked texts
    assert_verifies(folder_of(page, 1, tmp_path), server.workspace, trust=False)


def test_questions_from_the_form_export_as_a_case_that_the_command_answers_alike(
    page, look, cli, server, tmp_path
):
    start(page, "Question a decision")
    page.get_by_label("Upload: Files").set_input_files(EXAMPLES / "microwave" / "microwave.cpp")
    page.get_by_label("Function that decides").fill("left_over")
    page.get_by_label("Upload: Files").set_input_files(EXAMPLES / "microwave" / "case.toml")
    page.get_by_label("What to question").select_option("case.toml")

    page.get_by_label("This value").select_option("Cancel")
    page.get_by_label("Kind of question").select_option(index=1)
    page.get_by_label("In the question: the door").select_option("One of a set")
    for value in ("open", "closed"):
        page.get_by_role("group", name="Set: the door").get_by_label(value).check()
    page.get_by_label("In the question: the heat").select_option("A value")
    page.get_by_label("Value: the heat").select_option("on")
    expect(page.locator(".read-back")).to_contain_text("Suppose that the heat is on")
    press(page, "Ask")
    answers = page.locator("article .strong")
    expect(answers).to_have_text(["No."])
    expect(page.locator("article dd").first).to_contain_text("the door")
    page.get_by_label("Kind of question").select_option(index=0)
    press(page, "Ask")
    expect(answers).to_have_text(["Yes.", "No."])
    folder = folder_of(page, 2, tmp_path)
    assert_verifies(folder, server.workspace, trust=False)
    run = cli("ask", save(page, "Download as a case file", folder), "--json", "-")
    said = [answer["answer"] for answer in json.loads(run.out)["answers"]]
    assert (run.status, said) == (0, ["no", "yes"])

    # Another subject starts another part of the transcript.
    press(page, "Use a sample")
    page.get_by_label("In the question: amount").select_option("One of a set")
    page.get_by_label("Set: amount").fill("2000; 90000")
    press(page, "Ask")
    expect(page.get_by_role("row", name="amount")).to_contain_text("cannot be 90000")
    look("question-refused", audited=False)
    page.get_by_label("Set: amount").fill("2000; 9000")
    press(page, "Ask")
    expect(answers).to_have_text(["Yes.", "Yes.", "No."])
    page.reload()
    expect(page.get_by_role("heading", name="version")).to_have_count(2)
    look("questions")
