"""What a user takes away: a run as a folder that names no place here, and a transcript."""

import html
import json
import re
import shlex
import time
import tomllib
import zipfile
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError
from butfor._core.results.ask import Answer, AskResult, by_question, shares_of
from butfor._core.results.case import Case, Question
from butfor._core.results.stored import read_report
from butfor._core.web.contents import Contents

Record = dict[str, Any]

REPORT, PAGE = "report.json", "report.html"

_HEADER = re.compile(r'<header class="(\w*)">.*?<h1>(.*?)</h1>', re.DOTALL)


def heading_of(page: str) -> Record:
    """Return the answer that a report's page opens with, and its tone."""
    found = _HEADER.search(page)
    assert found
    return {"tone": found[1], "headline": html.unescape(found[2])}


def without_folder(document: str, folder: Path) -> str:
    """Make the paths in a JSON text relative to a folder."""
    return re.sub(re.escape(json.dumps(str(folder))[1:-1]) + r"(/|\\\\)", "", document)


def folder_name(title: str, number: int) -> str:
    words = re.findall(r"[^\W_]+", title.lower())[:6]
    return "-".join([*(word[:20] for word in words), "run", str(number)])


def write_folder(path: Path, title: str, run: Record, contents: Contents) -> None:
    """Write a ZIP file of one folder, with a run's inputs and outputs and how to check them."""
    top, files = folder_name(title, run["number"]), run["files"] | run["outputs"]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, digest in files.items():
            archive.write(contents.path(digest), f"{top}/{name}")
        if "readme.txt" not in map(str.lower, files):
            archive.writestr(f"{top}/README.txt", _readme(title, run))


def _readme(title: str, run: Record) -> str:
    result = run["result"] or {}
    day = time.strftime(", %Y-%m-%d", time.localtime(run["started"])) if run["started"] else ""
    lines = [f"{title}: run {run['number']}{day}", ""]
    lines += ["It was cancelled, and holds what was found until then."] * (
        run["status"] == "cancelled"
    )
    lines += [result.get("headline", "It has no result."), *result.get("notes", ()), ""]
    asked = (*run["asked"], *result.get("asked", ()))
    lines += [f"{row['label']}: {row['text']}" for row in asked if not row.get("minor")]
    if "report" in result:
        lines += ["", f"Open {result['page']} to read the report. To check it, run this here:", ""]
        lines += [f"    butfor verify {shlex.quote(result['report'])}", ""]
        lines += ["If the report names a pickle or Python code, add --trust, which lets that run."]
    return "\n".join([*lines, ""])


def transcript(runs: list[Record], contents: Contents) -> AskResult:
    """Join the answers about one program. Its case file expects each one that was decided.

    The first run's facts are the case's, and a later question carries those in which it differs.
    """
    if not runs or not all("case" in (run["result"] or {}) for run in runs):
        raise InputError("A transcript is made of runs that answered a question.")
    if len({run["result"]["case"] for run in runs}) > 1:
        raise InputError("These runs are about different programs, or versions of one.")
    results = [
        read_report(contents.path(run["outputs"][run["result"]["report"]]), AskResult)
        for run in runs
    ]
    cases = [Case.model_validate(tomllib.loads(result.cases[0].toml)) for result in results]
    questions, answers = list[Question](), list[Answer]()
    for case, result in zip(cases, results, strict=True):
        facts = {k: v for k, v in case.facts.items() if repr(v) != repr(cases[0].facts.get(k))}
        for (question, _), group in zip(case.asked(""), by_question(result.answers), strict=True):
            # The rows of a table need not agree, so nothing is expected of them.
            expect = None if group[0].row or group[0].answer == "unknown" else group[0].answer
            changes = {"order": 0, "expect": expect, "facts": facts | question.facts}
            questions.append(question.model_copy(update=changes))
            answers += [one.model_copy(update={"facts": facts | one.facts}) for one in group]
    toml = cases[0].model_copy(update={"questions": tuple(questions)}).to_toml()
    summary = results[0].cases[0].model_copy(update={"toml": toml})
    return AskResult(answers=tuple(answers), cases=(summary,), shares=shares_of(answers))
