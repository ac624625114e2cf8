"""What every result has in common."""

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """A part of a result: plain data that never changes, and goes to JSON as it stands."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Result(Frozen):
    """The answer of one public function."""

    # Names the module in `report`, and the template, that show this result.
    task: ClassVar[str]

    format: Literal[1] = 1

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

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
