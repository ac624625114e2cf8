"""The arguments of audit that a study of texts takes."""

from pydantic import Field

from butfor._core.groups.options import GroupOptions
from butfor._core.space.schema import Value


class StudyOptions(GroupOptions):
    protected: str | list[str]
    text: str = "text"
    identities: int | None = Field(None, ge=1)
    calls: int | None = Field(None, ge=0)
    favorable: Value | list[Value] | None = None
    threshold: float | None = Field(None, allow_inf_nan=False)
    min_ratio: float | None = None
    max_flipped: float | None = None

    @property
    def limits(self) -> dict[str, float]:
        given = {"min-ratio": self.min_ratio, "max-flipped": self.max_flipped}
        return {name: limit for name, limit in given.items() if limit is not None}
