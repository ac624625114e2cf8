"""Reads an investigation of format 1, which had a folder of files and a row for each job."""

import json
from pathlib import Path
from typing import Any

from butfor._core.results.result import checksums
from butfor._core.web.contents import Contents, Files, is_plain
from butfor._core.web.folders import PAGE, REPORT, heading_of, without_folder

Record = dict[str, Any]

_DESCRIBED_FROM = ("model", "function", "data", "schema_file", "label")
_OPTIONS = ("threshold", "tolerance", "where", "seconds")
_FEATURES = ("domain", "classes", "notes", "spare", "unsure", "protected")


def from_format_1(
    investigation: Record, jobs: list[Record], folder: Path, contents: Contents
) -> tuple[Record, list[Record]]:
    """Return its draft, and a run for each job. A first run holds every file of its folder."""
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    stored = {n: contents.add(path) for n, path in paths.items() if path.is_file() and is_plain(n)}
    outputs = {name: digest for name, digest in stored.items() if name.startswith("outputs/")}
    uploads = {name: digest for name, digest in stored.items() if name not in outputs}
    runs = [_run(job, stored, folder, contents) for job in jobs]
    if stored:
        result = {"headline": "The files as they were before the upgrade.", "tone": ""}
        result |= {"page": "outputs/transcript.html"} if "outputs/transcript.html" in stored else {}
        runs.insert(0, _blank("files") | {"files": uploads, "outputs": outputs, "result": result})
    state = investigation["state"] | {"files": uploads}
    if investigation["kind"] == "audit":
        state["fields"] = _audit_fields(state, uploads)
    elif investigation["kind"] == "ask":
        state["fields"] = _ask_fields(state, uploads)
    return state, runs


def _blank(job: str) -> Record:
    return {"job": job, "form": None, "files": {}, "asked": [], "outputs": {}, "status": "done"}


def _run(job: Record, stored: Files, folder: Path, contents: Contents) -> Record:
    run = _blank(job["action"]) | {"status": job["status"], "error": job["error"]}
    if job["result"] is None:
        return run
    result = json.loads(without_folder(json.dumps(job["result"]), folder))
    if not (isinstance(result, dict) and "report" in result):
        kept = {"result.json": contents.add(json.dumps(result, indent=2))}
        return run | {"outputs": kept, "result": {"headline": "It made no report.", "tone": ""}}
    report, page = result["report"], result["page"]
    sources = report["provenance"]["inputs"].values()
    for source in sources:
        source["absolute"] = None
    report["checksums"] = checksums(report)
    # A file belongs to the run only if it is still the one that the report has the hash of.
    used = {(s["path"] or "").partition(":")[0]: s["sha256"] for s in sources if s["sha256"]}
    for case in report.get("cases", ()):
        used |= case["files"]
    files = {name: digest for name, digest in used.items() if stored.get(name) == digest}
    lost = [
        f"{name} was replaced after this run, before the upgrade." for name in used - files.keys()
    ]
    return run | {
        "files": files,
        "outputs": {REPORT: contents.add(json.dumps(report, indent=2)), PAGE: contents.add(page)},
        "result": heading_of(page) | {"page": PAGE, "report": REPORT, "notes": sorted(lost)},
    }


def _audit_fields(state: Record, uploads: Files) -> Record:
    fields = {name: state.get(name) for name in _DESCRIBED_FROM}
    fields |= {name: str(state[name]) for name in _OPTIONS if state.get(name) is not None}
    if state.get("domain"):
        source = [uploads.get(fields[name] or "", fields[name]) for name in _DESCRIBED_FROM]
        fields["features"] = {name: state.get(name) for name in _FEATURES} | {"source": source}
    return fields


def _ask_fields(state: Record, uploads: Files) -> Record:
    fields = {"files": list(uploads), "subject": state.get("file")}
    fields |= {name: state.get(name) for name in ("entry", "schema_file")}
    if (form := state.get("form")) and state.get("opened"):
        described = state["opened"]["case"]["inputs"]
        inputs = {
            one["name"]: {key: _as_text(value) for key, value in entered.items()}
            for one, entered in zip(described, form["inputs"], strict=False)
        }
        fields["question"] = form | {"expected": _as_text(form.get("expected")), "inputs": inputs}
    return fields


def _as_text(value: object) -> object:
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value if value is None or isinstance(value, str) else json.dumps(value)
