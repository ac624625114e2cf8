"""Investigations on disk. Each has a draft, which can be undone, and runs, which never change."""

import json
import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, option
from butfor._core.web.contents import Contents, Files, NotFoundError, digest_of, plain_name
from butfor._core.web.migration import from_format_1

Record = dict[str, Any]

FORMAT = 2
MAX_UPLOAD_BYTES = 2**30

_DRAFTS_KEPT = 300
_JSON_COLUMNS = ("state", "form", "files", "asked", "outputs", "result")
_OWNER = "investigation TEXT NOT NULL REFERENCES investigations ON DELETE CASCADE"
_TABLES = (
    # `version` counts the changes of `draft`, by which a page learns of another tab's.
    """TABLE investigations (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, title TEXT NOT NULL, changed REAL NOT NULL,
    draft INTEGER, version INTEGER NOT NULL DEFAULT 0)""",
    f"""TABLE drafts (
    id INTEGER PRIMARY KEY, {_OWNER},
    parent INTEGER, state TEXT NOT NULL)""",
    f"""TABLE runs (
    {_OWNER},
    number INTEGER NOT NULL, job TEXT NOT NULL, parent INTEGER, started REAL,
    form TEXT NOT NULL, files TEXT NOT NULL, asked TEXT NOT NULL, status TEXT NOT NULL,
    outputs TEXT NOT NULL DEFAULT '{{}}', result TEXT, error TEXT,
    PRIMARY KEY (investigation, number))""",
    # What each investigation holds on to. A file that is `offered` can be chosen as an input.
    f"""TABLE holdings (
    {_OWNER},
    name TEXT NOT NULL, digest TEXT NOT NULL, offered INTEGER NOT NULL,
    UNIQUE (investigation, name, digest))""",
    """TRIGGER ended_runs_stay BEFORE UPDATE ON runs WHEN OLD.status != 'running'
    BEGIN SELECT RAISE(ABORT, 'a run that has ended cannot change'); END""",
)
_LISTED = "number, job, parent, started, files, status, outputs, result, error"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder.resolve(), threading.RLock()
        self.contents = Contents(self.folder)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self.folder / "butfor.sqlite", 0.5, isolation_level=None, check_same_thread=False
            )
            self._database.row_factory = sqlite3.Row
            # One server for a workspace: the lock is held from the first write until the end.
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = ON"
            )
            with self._together():
                if (stated := self._one("PRAGMA user_version")["user_version"]) > FORMAT:
                    raise InputError(
                        f"{folder}: is in format {stated}, which needs a newer butfor."
                    )
                self.contents.prepare()
                if stated < FORMAT:
                    self._upgrade(stated)
                self._query(
                    "UPDATE runs SET status = 'failed', error = ? WHERE status = 'running'",
                    "The server stopped before this run ended.",
                )
        except (OSError, sqlite3.Error) as error:
            cause = "another butfor serve uses it" if "locked" in str(error) else error
            raise InputError(
                f"{folder}: cannot be the workspace: {cause}. Choose another with "
                f"{option('workspace')}."
            ) from error

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _upgrade(self, stated: int) -> None:
        """The old folders are only read, so an upgrade that is cut short loses nothing."""
        investigations, jobs = [], []
        if stated:
            investigations = self._query("SELECT * FROM investigations")
            jobs = self._query("SELECT * FROM jobs ORDER BY rowid")
            self._query("DROP TABLE jobs")
            self._query("DROP TABLE investigations")
        for table in _TABLES:
            self._query(f"CREATE {table}")
        self._query(f"PRAGMA user_version = {FORMAT}")
        for old in investigations:
            key, own = old["id"], [job for job in jobs if job["investigation"] == old["id"]]
            state, runs = from_format_1(old, own, self.folder / key, self.contents)
            self._insert("investigations", id=key, kind=old["kind"], title=old["title"], changed=0)
            self.save(key, state, 0, amend=False)
            for number, run in enumerate(runs, 1):
                self._insert("runs", investigation=key, number=number, **run)
                self._hold(key, run["files"] | run["outputs"], offered=False)
            self._query("UPDATE investigations SET changed = ? WHERE id = ?", old["changed"], key)

    # Investigations

    def investigations(self) -> list[Record]:
        """List them, each with its latest run that has a result."""
        return self._query(
            "SELECT id, kind, title, changed, number, result FROM investigations LEFT JOIN runs "
            "ON investigation = id AND number = (SELECT max(number) FROM runs "
            "WHERE investigation = id AND status = 'done') ORDER BY changed DESC"
        )

    def create(self, kind: str, title: str) -> str:
        with self._together():
            key = secrets.token_hex(6)
            self._insert("investigations", id=key, kind=kind, title=title, changed=0)
            self.save(key, {}, 0, amend=False)
        return key

    def investigation(self, key: str) -> Record:
        with self._together():
            found = self._one("SELECT id, kind, title FROM investigations WHERE id = ?", key)
            return found | self.draft(key) | {"runs": self.runs(key)}

    def kind_of(self, key: str) -> str:
        return str(self._one("SELECT kind FROM investigations WHERE id = ?", key)["kind"])

    def rename(self, key: str, title: str) -> None:
        self._one("UPDATE investigations SET title = ? WHERE id = ? RETURNING id", title, key)

    def delete(self, key: str) -> None:
        with self._lock:
            held = self._query("SELECT DISTINCT digest FROM holdings WHERE investigation = ?", key)
            self._one("DELETE FROM investigations WHERE id = ? RETURNING id", key)
            for digest in (row["digest"] for row in held):
                if not self._query("SELECT 1 FROM holdings WHERE digest = ?", digest):
                    (self.contents.folder / digest).unlink(missing_ok=True)
        shutil.rmtree(self.folder / plain_name(key), ignore_errors=True)  # from format 1

    # Drafts: what the user has entered. Each one knows the one that it replaced.

    def draft(self, key: str) -> Record:
        return self._one(
            "SELECT state, version, (SELECT id FROM drafts WHERE id = own.parent) AS undo, "
            "(SELECT max(id) FROM drafts WHERE parent = own.id) AS redo "
            "FROM investigations JOIN drafts AS own ON own.id = draft WHERE investigations.id = ?",
            key,
        )

    def save(self, key: str, state: Record, version: int, *, amend: bool) -> Record:
        """Add a draft or, with `amend`, replace the present one, if it is the `version` seen."""
        with self._together():
            now = self._one("SELECT draft, version FROM investigations WHERE id = ?", key)
            self._hold(key, state.get("files", {}), offered=True)
            draft, crossed = now["draft"], now["version"] != version
            if draft is not None and state == (present := self.draft(key))["state"]:
                return present | {"crossed": False}
            if amend and not crossed:
                self._query("UPDATE drafts SET state = ? WHERE id = ?", json.dumps(state), draft)
            else:
                draft = self._insert("drafts", investigation=key, parent=draft, state=state)
                self._query(
                    "DELETE FROM drafts WHERE id IN (SELECT id FROM drafts WHERE investigation = ? "
                    "ORDER BY id DESC LIMIT -1 OFFSET ?)",
                    *(key, _DRAFTS_KEPT),
                )
            return self._move_to(key, draft) | {"crossed": crossed}

    def step(self, key: str, direction: str) -> Record:
        """Go to the draft that "undo" or "redo" leads to, if there is one."""
        with self._together():
            now = self.draft(key)
            return self._move_to(key, now[direction]) if now[direction] else now

    def _move_to(self, key: str, draft: int) -> Record:
        self._query(
            "UPDATE investigations SET draft = ?, version = version + 1, changed = ? WHERE id = ?",
            *(draft, time.time(), key),
        )
        return self.draft(key)

    # Files

    def keep(self, key: str, name: str, path: Path, *, offered: bool = True) -> str:
        """Move a file in from a scratch folder, and return its digest."""
        digest = digest_of(path)
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        with self._together():
            self.kind_of(key)  # it may have been deleted meanwhile
            self.contents.take(path, digest)
            self._hold(key, {name: digest}, offered=offered)
        return digest

    def offered(self) -> list[Record]:
        """List the files to choose from: each investigation's latest of each name."""
        return self._query(
            "SELECT id, title, name, digest, max(holdings.rowid) FROM holdings JOIN investigations "
            "ON id = investigation WHERE offered GROUP BY id, name ORDER BY changed DESC, name"
        )

    def _hold(self, key: str, files: Files, *, offered: bool) -> None:
        for name, digest in files.items():
            self.contents.path(digest)
            values = key, plain_name(name), digest, offered
            self._query("INSERT OR IGNORE INTO holdings VALUES (?, ?, ?, ?)", *values)

    # Runs

    def runs(self, key: str) -> list[Record]:
        return self._query(f"SELECT {_LISTED} FROM runs WHERE investigation = ? ORDER BY 1", key)

    def run(self, key: str, number: int) -> Record:
        return self._one("SELECT * FROM runs WHERE investigation = ? AND number = ?", key, number)

    def add_run(self, key: str, **columns: Any) -> int:
        with self._together():
            now = time.time()
            self._one("UPDATE investigations SET changed = ? WHERE id = ? RETURNING id", now, key)
            self._hold(key, columns["files"], offered=True)
            earlier = self._one("SELECT count(*) AS count FROM runs WHERE investigation = ?", key)
            columns |= {"number": earlier["count"] + 1, "started": now, "status": "running"}
            self._insert("runs", investigation=key, **columns)
            return int(columns["number"])

    def end_run(
        self, key: str, number: int, status: str, outputs: Files, result: object, error: str | None
    ) -> None:
        self._query(
            "UPDATE runs SET status = ?, outputs = ?, result = ?, error = ? "
            "WHERE investigation = ? AND number = ?",
            *(status, json.dumps(outputs), json.dumps(result), error, key, number),
        )

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Make one transaction of a block, or go on with the one that is open."""
        with self._lock:
            if self._database.in_transaction:
                yield
                return
            self._database.execute("BEGIN EXCLUSIVE")
            with self._database:
                yield

    def _insert(self, table: str, **columns: object) -> int:
        values = (json.dumps(v) if k in _JSON_COLUMNS else v for k, v in columns.items())
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        statement = f"INSERT INTO {table} ({names}) VALUES ({marks}) RETURNING rowid AS made"
        return int(self._one(statement, *values)["made"])

    def _one(self, statement: str, *values: object) -> Record:
        if not (records := self._query(statement, *values)):
            raise NotFoundError("That does not exist, or has been deleted.")
        return records[0]

    def _query(self, statement: str, *values: object) -> list[Record]:
        with self._lock:
            records = [dict(row) for row in self._database.execute(statement, values)]
        return [
            {k: json.loads(v) if k in _JSON_COLUMNS and v else v for k, v in record.items()}
            for record in records
        ]
