"""The thresholds of SG, and its ablations."""

from dataclasses import dataclass
from typing import Literal, get_args

from butfor._core.errors import InputError, abridge

MAX_SAMPLES = 100_000

Seeds = Literal["clustered", "ordered", "random"]


@dataclass(frozen=True, kw_only=True)
class SG:
    """The strategy `sg` with its settings. The defaults are the published method."""

    samples: int = 5_000  # labelled by the model for each local tree
    seeds: Seeds = "clustered"  # or the table's rows in order, or uniform draws
    clusters: int = 4
    directed: bool = True
    directed_below: float = 0.2  # a predicate of less confidence is negated
    undirected: bool = True
    undirected_from: float = 0.3  # the walk down a path ends at a predicate of less confidence
    undirected_first: bool = False
    # Fit the tree of an input only once the queue needs it: the same tests, for fewer calls.
    lazy: bool = False

    def __post_init__(self) -> None:
        if not 2 <= self.samples <= MAX_SAMPLES:
            raise InputError(f"SG's samples must be 2 to {MAX_SAMPLES:,}, not {self.samples}.")
        if self.seeds not in get_args(Seeds):
            raise InputError(f"SG's seeds are {abridge(get_args(Seeds))}, not {self.seeds!r}.")
        if self.clusters < 1:
            raise InputError(f"SG's clusters must be at least 1, not {self.clusters}.")
        for name in ("directed_below", "undirected_from"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"SG's {name} must be from 0 to 1, not {getattr(self, name)}.")
