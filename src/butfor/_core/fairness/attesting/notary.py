"""Makes the certificate that a user asks for, and keeps the report to what it proves."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from butfor._core.checker.certificate import write_certificate
from butfor._core.errors import UnsupportedError
from butfor._core.fairness.effort import Effort
from butfor._core.fairness.rates import Certified
from butfor._core.graph.model import GraphModel
from butfor._core.loading.vetting import Vetted
from butfor._core.results.provenance import describe
from butfor._core.results.result import Source
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import StrPath, check_output
from butfor._core.runtime.progress import OnProgress

if TYPE_CHECKING:
    from butfor._core.fairness.attesting.growth import Growth

# The checker's bounds are the wider ones, so they get most of the time.
_SHARE_OF_TIME = 0.75


@dataclass(eq=False)
class Notary:
    """Call `prepare`, `grow` and `sign` in turn. Without a path, they do nothing."""

    path: StrPath | None
    saved: Source | None = field(default=None, init=False)
    notes: tuple[str, ...] = field(default=(), init=False)
    _growth: "Growth | None" = field(default=None, init=False)

    @classmethod
    def of(cls, path: StrPath | None, inputs: Iterable[object]) -> "Notary":
        if path is not None:
            check_output(path, inputs)
        return cls(path)

    def prepare(self, subject: Vetted, budget: Budget, progress: OnProgress) -> bool:
        """Tell whether there is a certificate to grow, for which time must be left."""
        if self.path is not None and isinstance(subject.model, GraphModel):
            with budget.paused():  # importing Numba is start-up
                from butfor._core.fairness.attesting.growth import Growth
            try:
                self._growth = Growth(subject.model, subject.variants, budget, progress)
            except UnsupportedError as error:
                self._refuse(str(error))
        elif self.path is not None:
            self._refuse("the model is not opened up")
        return self._growth is not None

    def grow(self, effort: Effort, *, last: bool = False) -> None:
        """Refine the partition. Unless this is the `last` work, leave time for the engine."""
        if self._growth:
            budget = effort.budget.portion(0.97 if last else _SHARE_OF_TIME)
            self._growth.run(budget, effort.workers, effort.boxes)

    def sign(self, certified: Certified) -> Certified:
        """Write the file, and return the bounds that both the engine and the checker prove.

        The report is then right if either of the two is, and the certificate implies it.
        """
        if self._growth is None or self.path is None:
            return certified
        lower, upper = self._growth.rate
        if certified.obstacle and (certified.lower, certified.upper) == (0, 1):
            self._refuse("nothing is certified")
            return certified
        if certified.proof and upper > 0:
            self._refuse("the checker's plainer bounds did not reach the proof")
            return certified
        write_certificate(self.path, self._growth.certificate)
        self.saved = describe(self.path)
        lower, upper = min(lower, certified.lower), max(upper, certified.upper)
        return replace(certified, lower=lower, upper=upper, history=())

    def _refuse(self, why: str) -> None:
        self.notes = (f"No certificate was written, because {why.rstrip('.')}.",)
