"""What the checks of any report work with."""

from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.files import validate
from butfor._core.runtime.progress import OnProgress
from butfor._core.verification.inputs import Inputs

Kind = TypeVar("Kind", bound=BaseModel)


@dataclass(frozen=True, eq=False)
class Request:
    origin: str
    document: dict[str, Any]
    inputs: Inputs
    trust: bool
    budget: Budget
    workers: Workers
    progress: OnProgress

    def read(self, kind: type[Kind]) -> Kind:
        return validate(kind, self.document, self.origin)

    def options(self, kind: type[Kind]) -> Kind:
        """Read the recorded options, which are the report's word and so must be checked too."""
        options = self.document["provenance"]["options"]
        return validate(kind, options, f"{self.origin}: provenance, options")
