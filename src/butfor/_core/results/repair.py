"""What `locate` and `repair` return."""

from typing import ClassVar, Literal

from pydantic import Field

from butfor._core.results.alternatives import Alternative, Refit
from butfor._core.results.evidence import DataCheck, Proof, Rate
from butfor._core.results.gates import Gate, exit_status
from butfor._core.results.groups import Grouping
from butfor._core.results.result import Frozen, Result
from butfor._core.space.schema import Value

FaultKind = Literal["class", "regression", "fairness"]
Defect = Literal[
    "single-softmax", "shape", "loss", "reach", "activation", "not-finite", "input-scale",
    "target-scale", "dropout", "untrained", "dead", "saturated", "collapsed", "linear", "narrow",
    "constant",
]  # fmt: skip


class Retraining(Frozen):
    """How a network does after a short refit, on tests that had no part in it.

    A loss is the mean squared error of a regression, and else the share of wrong answers.
    """

    rows: int
    """How many tests it was refit on."""
    held_out: int
    """How many it was judged on."""
    before: float
    """The loss of the network as it is."""
    after: float
    """The loss after the refit."""


class LayerFinding(Frozen):
    """A fault that the network's targets, loss, weights or activations show, and its edit.

    A fault of the output or the loss, and weights that are not finite, are always reported. Any
    other is reported if its edit takes 30% off the held-out loss, and at least 8% of the loss of a
    constant answer. The edit of a dead, saturated, collapsed, frozen, linear or narrow layer must
    also gain that much over the same refit without it. If that leaves no finding, and the network
    does little better than a constant answer, its first marked symptom is reported all the same.
    """

    layer: str
    """The layer's name: the last for a fault of the loss, and the first for one of the inputs."""
    kind: Defect
    """The kind of fault."""
    cause: str
    """What is wrong."""
    evidence: str
    """What shows it."""
    edit: str
    """What to change in the source."""
    line: int | None = None
    """The line of `source` that built the layer; null unless just one can have."""
    refit: Retraining | None = None
    """What this edit gives, with those before it; null if no refit could be made."""
    confirmed: bool = False
    """Whether the held-out loss falls, with p ≤ 0.01 in Wilcoxon's signed-rank test."""


class Suspect(Frozen):
    """A part of a network, ranked by suspicion."""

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
    """Its place among the layers that have mutants, counted from 1; 0 if it has none."""
    mutants: int
    """How many of its mutants were run."""
    nonviable: int
    """How many of them gave no usable output, as when shapes no longer fit. Those score zero."""
    influence: float
    """The share of tests whose outcome a viable mutant changes, on average."""
    scores: dict[str, float]
    """Its score by every formula."""
    line: int | None = None
    """The line of `source` that built it."""


class Neuron(Suspect):
    """A neuron, or a gate of an LSTM or a GRU."""

    layer: str
    """Its layer's name."""
    index: int
    """Its place in the layer, counted from 0."""


class Effect(Frozen):
    """What a change does to some tests."""

    fixed: int
    """How many failing tests pass."""
    broken: int
    """How many passing tests fail."""


class Fix(Effect):
    """One mutant that helps, with its effect on all the tests that it was run on.

    Changes are chosen on two thirds of the tests, and the best five are run on the other third.
    Arithmetic on weights and unusual activations are passed over, as is a change that gives every
    test the same answer.
    """

    layer: str
    """The layer that it changes."""
    part: str | None
    """The neuron or gate, if it is not the whole layer."""
    change: str
    """The change, in words."""
    held_out: Effect
    """Its effect on the tests that had no say in choosing it."""
    confirmed: bool
    """Whether a sign test of that effect gives p ≤ 0.01, which takes at least seven fixed tests."""


class Tests(Frozen):
    """What the original network does on the tests.

    A test of a class passes if the argmax, or the rounded value of a single output, is the class,
    or if the score is on the right side of the threshold. A logit, or an output for the classes −1
    and 1, is read by its sign. Several 0-or-1 flags must each be met. A
    regression passes if every output is within `delta`. With protected features, a test passes if a
    person's variants are decided alike and, unless they were a witness, as before. NaN fails.
    """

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
    loss: float | None = None
    """The mean squared error of a regression, and else the share of wrong answers."""
    loss_of_guessing: float | None = None
    """The same for the best answer that ignores the inputs."""


class LocateResult(Result):
    """What `locate` found.

    The mutants are those of deepmufl. "Arithmetic" is each of + 1, − 1, × 2 and ÷ 2.

    - Each neuron of a dense layer or a SimpleRNN, and each gate of an LSTM or a GRU, gets
      arithmetic on its weights, on its bias and on its recurrent weights.
    - A convolution gets arithmetic on its kernel and its bias, and a kernel size and filters ± 1. A
      kernel shrinks by losing its last place or filter, and grows by zeros.
    - Convolution and pooling get strides and pool size ± 1, and the other padding.
    - Each activation becomes each other of relu, selu, elu, exponential, hard_sigmoid, linear,
      sigmoid, softmax, softsign, softplus and tanh.
    - A dense layer is deleted, and is duplicated.

    A mutant has impact of type 1 on a test if pass and fail swap, and of type 2 if the class
    changes or an output moves by more than `delta`. It impacts f of the F failing tests, and p of
    the P passing ones. A zero denominator gives zero. These are the formulas for a score:

    - `sbi-TYPE-max` and `sbi-TYPE-mean` are the maximum and the mean of f / (f + p), and the four
      `ochiai` formulas are those of f / √((f + p) · F).
    - `muse` is the mean of f / F − α · p / P, with α = (tests ever fixed / F) · (P / tests ever
      broken). `muse-released` follows deepmufl's code, which takes the mean of absolute values, and
      inverts α's second factor.
    - `combined` puts the layers with a finding first, with scores above 1. Another layer gets the
      share of the loss that its best mutant takes away, if that is over a half or the layer has a
      confirmed change, and else 0. A neuron gets `ochiai-1-max`.
    - `carried`, the default with protected features, gives a neuron the share of witnesses that end
      when it gets the mean of both variants' sums. A layer gets its highest neuron's score. Output
      neurons are left out. If the table has fewer than 10 witnesses, up to 100 are made up.
    """

    task: ClassVar[str] = "locate"

    findings: tuple[LayerFinding, ...] = ()
    """What is wrong, the likeliest cause first."""
    longer_training: Retraining | None = None
    """What a refit with no edit gives, if there is no finding and it gains as much as one must."""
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
    loss: float | None = None
    """The mean squared error, for a regression."""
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
    """What `repair` did.

    For a wrong network, a quarter of the tests is held out. For an unfair one, three fifths of the
    rows are tuned on, one fifth chooses among the results, and one fifth is held out.

    The guided repair runs 40 rounds. Each finds witnesses, and people who almost are, in the table
    and in the domain, and takes 100 gradient steps that draw their variants together. It moves the
    most suspect 15% of the weights, or up to 90 in a tiny network, and their neurons' biases. A
    weight's suspicion is its squared gradient over its Fisher information. Only a round that used
    at most 60% of `max_loss` can be chosen. If the rate has not fallen twentyfold, it starts again,
    at most twice.
    """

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
    findings: tuple[LayerFinding, ...] = ()
    """The findings whose edits were made to a wrong network, before any `changes`."""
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
    refit: Refit | None = None
    """What was done to trees or to a linear model, of which a quarter of the rows is held out."""
    frontier: tuple[Alternative, ...] = ()
    """The original of those, its repairs from the blind one onward, and then the candidates."""
    gates: tuple[Gate, ...] = ()
    """Whether the file meets `min_ratio` on the held-out rows."""

    @property
    def status(self) -> int:
        return exit_status(self.gates)
