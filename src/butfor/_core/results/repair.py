"""What `locate` and `repair` return."""

from typing import ClassVar, Literal

from pydantic import Field

from butfor._core.results.evidence import DataCheck, Proof, Rate
from butfor._core.results.groups import Grouping
from butfor._core.results.result import Frozen, Result
from butfor._core.space.schema import Value

FaultKind = Literal["class", "regression", "fairness"]


class Suspect(Frozen):
    name: str
    """Its name in the model's file."""
    score: float
    """How suspect it is, by the formula in use."""
    rank: int
    """1, plus the number with a higher score."""
    tied: bool
    """Whether another has the same score."""


class Layer(Suspect):
    """A layer, and how suspect it is."""

    kind: str
    """Its operation."""
    depth: int
    """Its place among the layers that have mutants, counted from 1."""
    mutants: int
    """How many of its mutants were run."""
    nonviable: int
    """How many of them gave no usable output."""
    influence: float
    """The share of tests whose outcome a viable mutant changes, on average."""
    scores: dict[str, float]
    """Its score by every formula."""


class Neuron(Suspect):
    """A neuron, or a gate of an LSTM or a GRU."""

    layer: str
    """Its layer's name."""
    index: int
    """Its place in the layer."""


class Effect(Frozen):
    """What a change does to some tests."""

    fixed: int
    """How many failing tests pass."""
    broken: int
    """How many passing tests fail."""


class Fix(Effect):
    """One mutant that helps, with its effect on all the tests that it was run on."""

    layer: str
    """The layer that it changes."""
    part: str | None
    """The neuron or gate, if it is not the whole layer."""
    change: str
    """The change, in words."""
    held_out: Effect
    """Its effect on the tests that had no say in choosing it."""
    confirmed: bool
    """Whether that effect is too good to be chance."""


class Tests(Frozen):
    """What the original network does on the tests."""

    kind: FaultKind
    """What makes a test fail: a wrong class, a wrong value, or a witness."""
    origin: str | None
    """Where the tests come from."""
    passing: int
    """How many pass."""
    failing: int
    """How many fail."""
    held_out: int
    """How many of them all are kept back to confirm changes."""
    delta: float | None = None
    """How far a regression may be off."""
    median_error: float | None = None
    """The median error of a regression's worst output."""


class LocateResult(Result):
    """What `locate` found."""

    task: ClassVar[str] = "locate"

    layers: tuple[Layer, ...]
    """The layers, the most suspect first."""
    mutants: int
    """How many mutants were run, nonviable ones included."""
    nonviable: int
    """How many gave no usable output."""
    unselected: int
    """How many were left out by `select`."""
    unfinished: int
    """How many were selected, but not run in time."""
    formula: str
    """The formula behind the scores."""
    changes: tuple[Fix, ...]
    """The changes that help most."""
    tests: Tests
    """The tests."""
    neurons: tuple[Neuron, ...]
    """The neurons, the most suspect first."""
    protected: tuple[str, ...]
    """The protected features, if the fault is unfairness."""
    model: str
    """The model's name."""
    notes: tuple[str, ...]
    """What was assumed."""
    seconds: float
    """The time that counted against the budget."""


class Standing(Frozen):
    """How one version of the network does. Its figures from the table are on the held-out rows."""

    file: str | None
    """Its file; null if it was not written."""
    accuracy: float
    """The share of tests that pass."""
    tuned: dict[str, int] = Field(default_factory=dict)
    """How many weights moved, by layer."""
    data: DataCheck | None = None
    """How many rows have a witness."""
    rate: Rate | None = None
    """The rate over the domain."""
    proof: Proof | None = None
    """What proves it fair, if anything does."""
    obstacle: str | None = None
    """Why nothing is certified."""
    groupings: tuple[Grouping, ...] = ()
    """How each group fares."""


class RepairResult(Result):
    """What `repair` did."""

    task: ClassVar[str] = "repair"

    kind: FaultKind
    """The kind of fault."""
    before: Standing
    """The network as it was."""
    after: Standing
    """The network in `out`: the blind one if that is within `max_loss`, else the guided one."""
    blind: Standing | None = None
    """The network that ignores the protected features."""
    guided: Standing | None = None
    """The network that is tuned on its witnesses."""
    changes: tuple[Fix, ...] = ()
    """The changes to a wrong network, in the order applied."""
    held_out: int
    """How many rows the figures come from. They had no part in the tuning."""
    protected: tuple[str, ...] = ()
    """The protected features."""
    favorable: Value | None = None
    """The decision that people want."""
    max_loss: float | None = None
    """The accuracy that fairness could cost."""
    weights: int | None = None
    """How many weights all dense layers have."""
    model: str
    """The model's name."""
    origin: str | None
    """Where the tests come from."""
    notes: tuple[str, ...]
    """What was assumed."""
    seconds: float
    """The time that counted against the budget."""
    cut_short: bool
    """Whether time, or Ctrl-C, ended the search for a repair."""
