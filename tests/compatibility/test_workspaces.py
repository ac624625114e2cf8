"""A workspace of any release opens with its drafts, files and results."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from butfor._core.results.fairness import AuditResult
from butfor._core.results.stored import read_report
from butfor._core.web.folders import write_folder
from butfor._core.web.forms import read_form
from butfor._core.web.kinds.jobs import AUDIT
from butfor._core.web.workspace import Workspace
from tests.compatibility.formats import SAMPLES, WORKSPACE
from tests.web.serving import assert_verifies, unpacked


def restore(folder, sample, *statements):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "butfor.sqlite")) as database, database:
        database.executescript((sample / "workspace.sql").read_text())
        for statement, *values in statements:
            database.execute(statement, values)
    return folder


def downloaded(workspace, key, number, folder):
    write_folder(folder / "run.zip", "Old", workspace.run(key, number), workspace.contents)
    return unpacked(folder / "run.zip", folder)


def test_the_first_format_opens(tmp_path):
    with closing(Workspace(restore(tmp_path / "workspace", SAMPLES))) as workspace:
        saved = workspace.investigation("a1")
        assert (saved["title"], saved["state"]["step"]) == ("Loans", "Files")
        kept = downloaded(workspace, "a1", 1, tmp_path) / "result.json"
        assert json.loads(kept.read_text()) == {"model": "lender.h5"}


def test_the_first_formats_results_files_and_edits_are_kept(tmp_path):
    (own := tmp_path / "workspace" / "a1").joinpath("outputs").mkdir(parents=True)
    for name in ("lender.h5", "applicants.csv", "applicants.toml"):
        shutil.copy(SAMPLES / name, own)
    (own / "outputs" / "lender-repaired.h5").write_text("repaired")
    report = json.loads((SAMPLES / "audit.json").read_text())
    for source in report["provenance"]["inputs"].values():
        source["absolute"] = str(own / source["path"])
    page = read_report(SAMPLES / "audit.json", AuditResult).to_html()
    results = [json.dumps({"page": page, "report": report})]
    results.append(results[0].replace(report["provenance"]["inputs"]["model"]["sha256"], "0" * 64))
    state = {"model": "lender.h5", "data": "applicants.csv", "seconds": 10, "protected": ["sex"]}
    state |= {"domain": report["domain"], "spare": []}
    restore(
        own.parent,
        SAMPLES,
        *(
            ("INSERT INTO jobs VALUES (?, 'a1', 'audit', 'done', ?, NULL)", *x)
            for x in enumerate(results)
        ),
        ("INSERT INTO jobs VALUES ('j4', 'a1', 'audit', 'running', NULL, NULL)",),
        ("UPDATE investigations SET state = ?", json.dumps(state)),
    )
    Workspace(own.parent).close()
    with closing(Workspace(own.parent)) as workspace:  # which upgrades nothing a second time
        saved = workspace.investigation("a1")
        _, _, audit, replaced, cut_short = saved["runs"]
        assert audit["result"]["headline"].startswith("Unfair")
        assert_verifies(downloaded(workspace, "a1", 3, tmp_path), own.parent)
        assert "lender.h5" not in replaced["files"]
        assert "lender.h5 was replaced" in replaced["result"]["notes"][0]
        assert cut_short["status"] == "failed"
        rest = downloaded(workspace, "a1", 1, tmp_path)
        assert (rest / "outputs" / "lender-repaired.h5").read_text() == "repaired"
        values = read_form(AUDIT.fields, saved["state"]["fields"], saved["state"]["files"]).values
        assert values["features"] == {"schema": report["domain"], "protected": ["sex"]}


def test_the_second_format_opens_and_its_runs_cannot_change(tmp_path):
    folder = restore(shutil.copytree(WORKSPACE, tmp_path / "workspace"), WORKSPACE)
    with closing(Workspace(folder)) as workspace:
        (key,) = (listed["id"] for listed in workspace.investigations())
        assert workspace.draft(key)["state"]["fields"]["decision"] == "hired"
        assert workspace.step(key, "undo")["state"] == {}
        assert_verifies(downloaded(workspace, key, 1, tmp_path), folder)
        with pytest.raises(sqlite3.IntegrityError, match="cannot change"):
            workspace.end_run(key, 1, "failed", {}, None, "late")
