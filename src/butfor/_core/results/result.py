"""What every result has in common."""

import hashlib
import json
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, computed_field
from pydantic_core import to_json


class Frozen(BaseModel):
    """A part of a result: plain data that never changes, and goes to JSON as it stands.

    The string under each field is its entry in the manual's reference.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings", defer_build=True)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


def renderer(name: str) -> ModuleType:
    """Return a module of `report`, which lies above this layer: a result shows itself."""
    return import_module(f"butfor._core.report.{name}")


class Source(Frozen):
    """One input. A live model or a service has neither a path nor a hash."""

    path: str | None = None
    """The path as it was given."""
    absolute: str | None = None
    """The same path in full."""
    sha256: str | None = None
    """The hash of the file, or of a live table or schema."""


class Provenance(Frozen):
    """What a result was made from."""

    versions: dict[str, str]
    """The versions of butfor, Python and the main libraries."""
    inputs: dict[str, Source]
    """Each input by its argument, such as `model`, `data` and `schema`."""
    seed: int | None
    """The seed."""
    options: dict[str, Any]
    """The other arguments that say what was asked."""


class Result(Frozen):
    """The answer of one public function."""

    # Names the module in `report`, and the template, that show this result.
    task: ClassVar[str]

    format: Literal[1] = 1
    """The version of this format."""
    provenance: Provenance | None = None
    """The inputs and settings, by which `verify` finds and checks them."""

    @property
    def status(self) -> int:
        """The command's exit status: 0 if all is well, 1 for a failure, 3 if that is undecided."""
        return 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def command(self) -> str:
        """The command that made this."""
        return self.task

    @computed_field(repr=False)  # type: ignore[prop-decorator]
    @property
    def checksums(self) -> dict[str, str]:
        """A hash of each other field, by which `verify` names an edit. They are no signature."""
        return checksums(json.loads(self.model_dump_json(exclude={"checksums"})))

    def to_json(self) -> str:
        """Return the report that `verify` reads."""
        document = json.loads(self.model_dump_json())
        for key in ("provenance", "checksums"):  # the findings come first
            document[key] = document.pop(key)
        return to_json(document, indent=2).decode() + "\n"

    def to_html(self) -> str:
        """Return one self-contained page."""
        return str(renderer("render").to_html(self))

    def plots(self) -> dict[str, Any]:
        """Return the page's charts by their titles, as Matplotlib figures (the extra `plots`)."""
        return dict(renderer("render").to_figures(self))

    def __str__(self) -> str:
        return str(renderer("render").to_text(self))

    def _repr_html_(self) -> str:
        return str(renderer("render").to_frame(self))


def checksums(document: Mapping[str, Any]) -> dict[str, str]:
    """Hash each field in a form that a JSON tool's layout, or its 1 for 1.0, does not change."""
    plain = json.loads(json.dumps(document), parse_float=_whole_as_int)
    return {
        key: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
        for key, value in plain.items()
        if key != "checksums"
    }


def _whole_as_int(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
