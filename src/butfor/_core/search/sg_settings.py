"""The thresholds of SG, and its ablations."""

from dataclasses import dataclass
from typing import Literal, get_args

from butfor._core.errors import InputError, abridge

MAX_SAMPLES = 100_000

Seeds = Literal["clustered", "ordered", "random"]


@dataclass(frozen=True, kw_only=True)
class SG:
    """The strategy `sg` with its settings. The defaults are the published method.

    For each input, SG labels samples with the model, fits a decision tree to them, and takes the
    input's path through it. A predicate's confidence is the share of its node's samples that follow
    it. Directed search negates one doubtful predicate of a witness. Undirected search branches off
    the confident start of any input's path. Directed inputs are tested first, then seeds, and then
    undirected ones.
    """

    samples: int = 5_000
    """How many samples the model labels for each tree. They are drawn as LIME draws them."""
    seeds: Seeds = "clustered"
    """Where tests start: rows from each k-means cluster in turn, the table's rows in order, or
    uniform draws, which are also taken where there is no table."""
    clusters: int = 4
    """How many clusters the seeds come from."""
    directed: bool = True
    """Whether to do directed search."""
    directed_below: float = 0.2
    """A predicate of less confidence is doubtful, and is negated."""
    undirected: bool = True
    """Whether to do undirected search."""
    undirected_from: float = 0.3
    """The walk down a path ends at a predicate of less confidence."""
    undirected_first: bool = False
    """Whether to test undirected inputs first."""
    lazy: bool = False
    """Whether to fit an input's tree only once the queue needs it. The tests are the same, and
    cost fewer calls."""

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
