"""Investigations on disk: a row in SQLite and a folder of files for each."""

import json
import re
import secrets
import shutil
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

from butfor._core.errors import ButforError, InputError, option

Record = dict[str, Any]

FORMAT = 1
MAX_UPLOAD_BYTES = 2**30

_UNSAFE_NAME = re.compile(
    r'^[.\-@ ]|[. ]$|[\x00-\x1f\x7f/\\:*?"<>|]|^(con|nul|prn|aux|com\d|lpt\d)(\.|$)', re.I
)
_JSON_COLUMNS = ("state", "result")
_TABLES = f"""
CREATE TABLE IF NOT EXISTS investigations (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, title TEXT NOT NULL, state TEXT NOT NULL,
    changed REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, investigation TEXT NOT NULL REFERENCES investigations ON DELETE CASCADE,
    action TEXT NOT NULL, status TEXT NOT NULL, result TEXT, error TEXT
);
PRAGMA user_version = {FORMAT};
"""


class NotFoundError(ButforError):
    """A request names an investigation, a job or a file that does not exist."""


def inside(folder: Path, name: str) -> Path:
    """Return the path of a file directly in `folder`. No name leads anywhere else."""
    if not 0 < len(name.encode(errors="replace")) <= 200 or _UNSAFE_NAME.search(name):
        raise InputError(
            f"{name!r} cannot be a file's name here. Give it a plain one, which starts with a "
            'letter or a digit and has none of / \\ : * ? " < > |.'
        )
    return folder / name


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder.resolve(), threading.Lock()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self.folder / "butfor.sqlite", 0.5, check_same_thread=False
            )
            self._database.row_factory = sqlite3.Row
            # One server for a workspace: the lock is held from the first write until the end.
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = ON"
            )
            if (stated := self._query("PRAGMA user_version")[0]["user_version"]) > FORMAT:
                raise InputError(f"{folder}: is in format {stated}, which needs a newer butfor.")
            self._database.executescript(_TABLES)
        except (OSError, sqlite3.Error) as error:
            cause = "another butfor serve uses it" if "locked" in str(error) else error
            raise InputError(
                f"{folder}: cannot be the workspace: {cause}. Choose another with "
                f"{option('workspace')}."
            ) from error
        stopped = "The server stopped before this job ended."
        self._query(
            "UPDATE jobs SET status = 'failed', error = ? WHERE status = 'running'", stopped
        )

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def investigations(self) -> list[Record]:
        return self._query(
            "SELECT id, kind, title, changed FROM investigations ORDER BY changed DESC"
        )

    def create(self, kind: str, title: str) -> str:
        key = secrets.token_hex(6)
        (self.folder / key / "outputs").mkdir(parents=True)
        self._query(
            "INSERT INTO investigations VALUES (?, ?, ?, '{}', ?)", key, kind, title, time.time()
        )
        return key

    def investigation(self, key: str) -> Record:
        """Return an investigation, with its files and its latest job of each action."""
        found = self._one("SELECT * FROM investigations WHERE id = ?", key)
        jobs = self._query(
            "SELECT id, action FROM jobs WHERE investigation = ? ORDER BY rowid", key
        )
        listed = {"files": self.files(key), "outputs": self.files(key, "outputs")}
        return found | listed | {"jobs": {job["action"]: job["id"] for job in jobs}}

    def update(self, key: str, title: str | None, state: Record | None) -> None:
        self._one(
            "UPDATE investigations SET title = coalesce(?, title), state = coalesce(?, state), "
            "changed = ? WHERE id = ? RETURNING id",
            *(title, None if state is None else json.dumps(state), time.time(), key),
        )

    def delete(self, key: str) -> None:
        folder = self.folder_of(key)
        self._query("DELETE FROM investigations WHERE id = ?", key)
        shutil.rmtree(folder, ignore_errors=True)

    def folder_of(self, key: str) -> Path:
        return inside(
            self.folder, self._one("SELECT id FROM investigations WHERE id = ?", key)["id"]
        )

    def files(self, key: str, within: str = ".") -> list[str]:
        paths = (self.folder_of(key) / within).glob("[!.]*")
        return sorted(path.name for path in paths if path.is_file())

    def add_job(self, key: str, action: str) -> str:
        job = secrets.token_hex(8)
        self._query("INSERT INTO jobs VALUES (?, ?, ?, 'running', NULL, NULL)", job, key, action)
        return job

    def end_job(self, job: str, status: str, result: object, error: str | None) -> None:
        values = status, json.dumps(result), error, job
        self._query("UPDATE jobs SET status = ?, result = ?, error = ? WHERE id = ?", *values)

    def job(self, job: str) -> Record:
        return self._one("SELECT * FROM jobs WHERE id = ?", job)

    def _one(self, statement: str, *values: object) -> Record:
        if not (records := self._query(statement, *values)):
            raise NotFoundError("That does not exist, or has been deleted.")
        return records[0]

    def _query(self, statement: str, *values: object) -> list[Record]:
        with self._lock, self._database:
            records = [dict(row) for row in self._database.execute(statement, values)]
        return [
            {k: json.loads(v) if k in _JSON_COLUMNS and v else v for k, v in record.items()}
            for record in records
        ]
