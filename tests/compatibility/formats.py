"""How a sample of each stored format is made.

`python -m tests.compatibility.formats` writes any sample that is missing.
A sample that exists stands for what users have stored, and is never changed.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import butfor
from butfor._core.api import lending
from butfor._core.results.result import checksums
from tests.web.serving import serving

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = Path(__file__).resolve().with_name("format-1")
WORKSPACE = SAMPLES.with_name("workspace-2")

JOURNALED = {"strategy": "themis", "calls": 100}


def make_samples():
    """Make inputs and reports in the current folder, which must be empty."""
    lending.write_lender(Path(), seed=0)
    lines = Path(lending.TABLE).read_text().splitlines(keepends=True)
    Path(lending.TABLE).write_text("".join(lines[:201]))
    shutil.copytree(ROOT / "examples" / "clamp", ".", dirs_exist_ok=True)
    asked = {"data": lending.TABLE, "schema": lending.SCHEMA, "protected": "sex"}
    audit = butfor.audit(lending.MODEL, **asked, boxes=200, min_ratio=0.5)
    results = [
        audit,
        butfor.prove(lending.MODEL, **asked, boxes=200, epsilon={"age": 1}),
        butfor.search(lending.MODEL, **asked, **JOURNALED, checkpoint="journal"),
        butfor.disparity(lending.TABLE, protected="sex", decision="loan", min_ratio=0.5),
        butfor.reasons(lending.MODEL, **asked),
        butfor.ask("case.toml"),
        butfor.locate(lending.MODEL, **asked),
        butfor.repair(lending.MODEL, **asked, out="repaired.h5", max_loss=0.1, seconds=3),
        butfor.verify(audit, seconds=1),
    ]
    Path("repaired.h5").unlink()
    for result in results:
        document = json.loads(result.to_json())
        for source in document["provenance"]["inputs"].values() if result.provenance else ():
            source["absolute"] = None
        document["checksums"] = checksums(document)
        Path(f"{result.task}.json").write_text(json.dumps(document) + "\n")


def make_workspace(folder):
    """Make a workspace with two drafts and a run, and keep its database as text."""
    with serving(folder) as server:
        investigation = server.create("disparity")
        investigation.upload({"log.csv": "sex,hired\n" + "f,yes\nf,no\nm,yes\nm,yes\n" * 20})
        form = {"data": "log.csv", "protected": ["sex"], "decision": "hired"}
        draft = {"state": {"fields": form, "files": investigation.files}, "version": 1}
        server.api.post(f"{investigation.path}/draft", json=draft)
        investigation.run("disparity", form)
    shutil.copytree(folder / "contents", WORKSPACE / "contents")
    with closing(sqlite3.connect(folder / "butfor.sqlite")) as database:
        lines = [*database.iterdump(), "PRAGMA user_version = 2;", ""]
    (WORKSPACE / "workspace.sql").write_text("\n".join(lines))


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch:
        if not WORKSPACE.exists():
            make_workspace(Path(scratch, "workspace"))
            shutil.rmtree(Path(scratch, "workspace"))
        os.chdir(scratch)
        make_samples()
        for path in Path().iterdir():
            if not (SAMPLES / path.name).exists():
                (shutil.copytree if path.is_dir() else shutil.copy)(path, SAMPLES / path.name)
