"""The app in real Chromium."""

import json
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import butfor
from butfor._core.api import lending

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<script>alert(1)</script><img src=x>"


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


def test_an_audit_from_upload_to_download(page, look, tmp_path):
    lending.write_lender(tmp_path, seed=0)
    table = pd.read_csv(tmp_path / lending.TABLE).rename(columns={"months": MARKUP})
    table.head(1_500).to_csv(tmp_path / lending.TABLE, index=False)
    look("home")
    press(page, "Start: Audit a model")
    for kind, name in (("model", lending.MODEL), ("table", lending.TABLE)):
        page.get_by_label(f"Upload {kind}").set_input_files(tmp_path / name)
        expect(page.get_by_label(kind.title(), exact=True)).to_have_value(name)
    page.get_by_label("Column with the true outcome").fill("loan")
    look("files")
    press(page, "Continue")

    page.get_by_label("Values, one on each line: housing").fill("rents\nmortgage\nowns")
    page.get_by_label("each line: the decisions").fill("denied\napproved")
    page.get_by_label("Greatest: income").fill("150000")
    page.get_by_label("Protected: sex").press("Space")
    page.get_by_label("in the order that the model expects").check()
    page.get_by_label("Seconds to spend").fill("4")
    expect(page.get_by_role("rowheader", name=MARKUP)).to_be_visible()
    look("features")
    press(page, "Run the audit")
    expect(page.get_by_text("This much is proved so far")).to_be_visible()
    expect(page.get_by_role("heading", name="Unfair: changing only sex")).to_be_visible()
    look("findings")
    assert page.locator("main script, main img").count() == 0

    assert "Who would be decided otherwise" in save(
        page, "Download the report", tmp_path
    ).read_text("utf-8")
    report = json.loads(save(page, "JSON", tmp_path).read_text("utf-8"))
    assert report["domain"]["features"][-1]["values"] == ["rents", "mortgage", "owns"]
    save(page, "Schema", tmp_path)
    checks = butfor.verify(tmp_path / "audit.json", seconds=1).checks
    assert "failed" not in {check.outcome for check in checks}

    press(page, "Open a person")
    decisions = page.locator(".decisions tbody td:nth-of-type(1)")
    expect(decisions).to_have_text(["denied", "approved"])
    look("people")
    page.get_by_label("late_payments").fill("4")
    expect(decisions).to_have_text(["denied", "denied"])

    page.reload()
    press(page, "Locate")
    press(page, "Find the suspects")
    expect(page.locator(".verdict")).to_contain_text("dense_")
    look("locate")
    press(page, "Repair")
    page.get_by_label("Accuracy that may be lost").fill("8")  # the labels are biased too
    press(page, "Try a repair")
    repaired = save(page, "Download the repaired model", tmp_path)
    look("repair")
    files = {"data": tmp_path / lending.TABLE, "schema": tmp_path / "schema.toml"}
    after = butfor.audit(repaired, protected="sex", boxes=1, **files)
    assert after.data.flipped < report["data"]["flipped"]


def test_questions_from_the_form_export_as_a_case_that_the_command_answers_alike(
    page, look, cli, tmp_path
):
    press(page, "Start: Question a decision")
    files = sorted((EXAMPLES / "microwave").iterdir())
    page.get_by_label("Upload case or subject").set_input_files(files)
    expect(page.get_by_label("Case or subject", exact=True)).to_have_value("case.toml")
    look("case")
    press(page, "Continue")

    page.get_by_label("This value").select_option("Cancel")
    page.get_by_label("Kind of question").select_option(index=1)
    page.get_by_label("In the question: the door").select_option("One of a set")
    for value in ("open", "closed"):
        page.get_by_role("group", name="Set: the door").get_by_label(value).check()
    page.get_by_label("In the question: the heat").select_option("A value")
    page.get_by_label("Value: the heat").select_option("on")
    expect(page.locator(".read-back")).to_contain_text("heat")
    press(page, "Ask")
    answers = page.locator("article .strong")
    expect(answers).to_have_text(["No."])
    expect(page.locator("article dd").first).to_contain_text("the door")
    page.get_by_label("Kind of question").select_option(index=0)
    press(page, "Ask")
    expect(answers).to_have_text(["Yes.", "No."])
    page.reload()
    expect(answers).to_have_text(["Yes.", "No."])
    look("questions")

    for file in files:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    run = cli("ask", save(page, "Download as a case file", tmp_path), "--json", "-")
    assert (run.status, [each["answer"] for each in json.loads(run.out)["answers"]]) == (
        0,
        ["no", "yes"],
    )


def test_a_model_is_questioned_over_a_range(page, look):
    press(page, "Start: Question a decision")
    press(page, "Use a sample loan decision")
    page.get_by_label("This value").select_option("approved")
    page.get_by_label("In the question: income").select_option("A range")
    page.get_by_label("From: income").fill("10000")
    page.get_by_label("To: income").fill("150000")
    press(page, "Ask")
    expect(page.locator("article .strong")).to_have_text(["Yes."])
    expect(page.locator("article dd").first).to_contain_text("income")
    look("model-questions")
