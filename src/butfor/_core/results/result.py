"""What every result has in common."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, computed_field


class Frozen(BaseModel):
    """A part of a result: plain data that never changes, and goes to JSON as it stands."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Source(Frozen):
    """One input. A live model or a service has neither a path nor a hash."""

    path: str | None = None  # as it was given
    absolute: str | None = None
    sha256: str | None = None


class Provenance(Frozen):
    versions: dict[str, str]
    inputs: dict[str, Source]  # by argument: model, data, schema, ...
    seed: int | None
    options: dict[str, Any]


class Result(Frozen):
    """The answer of one public function."""

    # Names the module in `report`, and the template, that show this result.
    task: ClassVar[str]

    format: Literal[1] = 1
    provenance: Provenance | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def command(self) -> str:
        return self.task

    @computed_field(repr=False)  # type: ignore[prop-decorator]
    @property
    def checksums(self) -> dict[str, str]:
        """Of each other field, by which `verify` names an edit. They are no signature."""
        return checksums(json.loads(self.model_dump_json(exclude={"checksums"})))

    def to_json(self) -> str:
        document = json.loads(self.model_dump_json())
        for key in ("provenance", "checksums"):  # the findings come first
            document[key] = document.pop(key)
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    def to_html(self) -> str:
        """Return one self-contained page."""
        from butfor._core.report.render import to_html

        return to_html(self)

    def __str__(self) -> str:
        from butfor._core.report.render import to_text

        return to_text(self)

    def _repr_html_(self) -> str:
        from butfor._core.report.render import to_frame

        return to_frame(self)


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
