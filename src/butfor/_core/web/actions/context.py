"""What an action works with: the files of one investigation."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from butfor._core.errors import InputError
from butfor._core.results.result import Result
from butfor._core.runtime.files import write_atomically
from butfor._core.runtime.progress import OnProgress
from butfor._core.web.workspace import Record, inside


class Arguments(BaseModel):
    """What a page sends. Only listed fields pass, so it cannot slip in `trust` or a path."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class ActionContext:
    folder: Path
    trust: bool  # whether the server was started with --trust
    progress: OnProgress

    def file(self, name: str) -> Path:
        """Return an upload. Its name has no colon, so it is never taken for a URL or a command."""
        if not (path := inside(self.folder, name)).is_file():
            raise InputError(f"{name}: is not among this investigation's files.")
        return path

    def optional(self, name: str | None) -> Path | None:
        return self.file(name) if name else None

    def output(self, name: str) -> Path:
        return inside(self.folder / "outputs", name)

    def publish(self, result: Result, stem: str) -> Record:
        """Save a result's page and JSON for download, and return both for showing."""
        page, document = result.to_html(), result.to_json()
        write_atomically(self.output(f"{stem}.html"), page)
        write_atomically(self.output(f"{stem}.json"), document)
        return {"page": page, "report": json.loads(document)}
