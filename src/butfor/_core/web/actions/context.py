"""What an action works with: a folder of its own, with copies of its files."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from butfor._core.errors import InputError
from butfor._core.results.result import Result
from butfor._core.runtime.files import Document, validate, write_atomically
from butfor._core.runtime.progress import OnProgress
from butfor._core.web.contents import Files, plain_name
from butfor._core.web.folders import PAGE, REPORT, heading_of, without_folder
from butfor._core.web.forms import Record


class Arguments(BaseModel):
    """What a page sends. Only listed fields pass, so it cannot slip in `trust` or a path."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def read_arguments(shape: type[Document], content: object) -> Document:
    """A type's own refusal is a whole sentence, and needs no place in the request before it."""
    try:
        return validate(shape, content, "The form")
    except InputError as error:
        assert isinstance(error.__cause__, ValidationError)
        if own := error.__cause__.errors()[0].get("ctx", {}).get("error"):
            raise InputError(f"That cannot be: {own}.") from error
        raise


@dataclass(frozen=True)
class ActionContext:
    """The folder is the current one, so that reports name files as the user knows them."""

    files: Files
    trust: bool  # whether the server was started with --trust
    progress: OnProgress
    number: int = 0  # of the run
    outputs: list[str] = field(default_factory=list)

    def file(self, name: str) -> str:
        if plain_name(name) not in self.files:
            raise InputError(f"{name}: is not among this investigation's files.")
        return name

    def optional(self, name: str | None) -> str | None:
        return self.file(name) if name else None

    def output(self, name: str) -> str:
        """Return a name like this one that no other file of the run has."""
        while name.lower() in map(str.lower, (*self.files, *self.outputs)):
            name = f"new-{name}"
        self.outputs.append(plain_name(name))
        return name

    def write(self, name: str, content: str | bytes) -> str:
        write_atomically(name := self.output(name), content)
        return name

    def publish(self, result: Result, downloads: dict[str, str] | None = None) -> Record:
        """Write a result's JSON and page, with no path of this machine, and say what they hold.

        `downloads` has the words for the link to each other output.
        """
        document = json.loads(without_folder(result.to_json(), Path.cwd()))
        for source in document["provenance"]["inputs"].values():
            source["absolute"] = None
        portable = type(result).model_validate(document)
        page = portable.to_html()
        return heading_of(page) | {
            "report": self.write(REPORT, portable.to_json()),
            "page": self.write(PAGE, page),
            "downloads": downloads or {},
        }
