"""What the checks of any report work with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from butfor._core.results.verify import Check
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.files import validate
from butfor._core.runtime.progress import OnProgress
from butfor._core.verification.check import faults_in, judged
from butfor._core.verification.inputs import Inputs

Kind = TypeVar("Kind", bound=BaseModel)


@dataclass(frozen=True, eq=False)
class Request:
    origin: str
    document: dict[str, Any]
    inputs: Inputs
    trust: bool
    context: Context

    @property
    def budget(self) -> Budget:
        return self.context.budget

    @property
    def progress(self) -> OnProgress:
        return self.context.progress

    def read(self, kind: type[Kind]) -> Kind:
        return validate(kind, self.document, self.origin)

    def options(self, kind: type[Kind]) -> Kind:
        """Read the recorded options, which are the report's word and so must be checked too."""
        options = self.document["provenance"]["options"]
        return validate(kind, options, f"{self.origin}: provenance, options")

    def same(self, claim: str, actual: Mapping[str, object], confirmed: str) -> Check:
        """Compare the report's fields with what was worked out for them."""
        faults = [
            fault
            for name, value in actual.items()
            if name in self.document
            for fault in faults_in(self.document[name], to_jsonable_python(value), name)
        ]
        return judged(claim, faults, confirmed, " ".join(actual))
