"""Checks that the output, the targets and the loss fit one another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.formats.training import Loss, named_loss
from butfor._core.graph.activations import Activation
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Node, Tensor
from butfor._core.graph.sequences import Recurrent
from butfor._core.mutate.rebuild import Rewrite, Weighted
from butfor._core.mutate.suite import NearestWhole, Reading, Sign
from butfor._core.repair.findings.symptom import Symptom, figure
from butfor._core.repair.trial import Trial
from butfor._core.results.repair import Defect

_FAR = 1e6  # an input at which every activation is at its limit
_MISSED = 0.01  # the share of the targets' variance that may be out of reach
_SQUASHES = ("sigmoid", "softmax", "log_softmax")
# For each kind of targets: the activation, and the loss in Keras and in PyTorch.
_USUAL = {
    "numbers": ("linear", "mse", "MSELoss"),
    "signs": ("tanh", "mse", "MSELoss"),
    "flags": ("sigmoid", "binary_crossentropy", "BCEWithLogitsLoss"),
    "classes": ("softmax", "categorical_crossentropy", "CrossEntropyLoss"),
}

_Fault = tuple[Defect, str, str]  # its kind, its cause and the evidence


def output_symptoms(trial: Trial) -> Iterator[Symptom]:
    """Yield at most one symptom of the last layer, since one edit sets all of it right."""
    end = _End(trial)
    if fault := end.single_softmax() or end.wrong_width() or end.unfit_loss() or end.out_of_reach():
        yield end.symptom(fault, certain=True)
    elif fault := end.unusual():
        yield end.symptom(fault, certain=False)
    if trial.targets.steps < end.steps:
        recurrent = [n for n in trial.graph.nodes if isinstance(n.operation, Recurrent)]
        yield Symptom(
            kind="shape",
            layer=recurrent[-1].source if recurrent else end.base.source,
            cause="the network answers at every step, but a test has one target",
            evidence=f"the output has the shape {trial.graph.output.shape}",
            edit="set return_sequences=False" if recurrent else "flatten its input",
            rewrite=None,
            weight="certain",
        )


@dataclass(frozen=True)
class _End:
    """The last layer with weights, or the last merge, and all that follows it."""

    trial: Trial

    @cached_property
    def positions(self) -> list[int]:
        nodes = self.trial.graph.nodes
        found = [len(nodes) - 1]
        while len((node := nodes[found[0]]).inputs) == 1 and not isinstance(
            node.operation, Weighted
        ):
            found.insert(0, node.inputs[0])
        return found

    @property
    def base(self) -> Node:
        return self.trial.graph.nodes[self.positions[0]]

    @cached_property
    def activations(self) -> dict[int, str]:
        operations = {p: self.trial.graph.nodes[p].operation for p in self.positions}
        return {p: own.function for p, own in operations.items() if isinstance(own, Activation)}

    @property
    def curves(self) -> list[str]:
        """The activations that are not linear, with that of a recurrent layer."""
        layer = self.base.operation
        own = [layer.activation.function] if isinstance(layer, Recurrent) else []
        return [name for name in (*own, *self.activations.values()) if name != "linear"]

    @property
    def ending(self) -> str:
        return " and then ".join(self.curves) or "no activation"

    @property
    def width(self) -> int:
        return (self.trial.graph.output.shape or (1,))[-1]

    @property
    def steps(self) -> int:
        return int(np.prod(self.trial.graph.output.shape[:-1]))

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest output, whatever the weights."""
        x: Tensor = np.full((4, *self.base.shape), _FAR, self.base.dtype)
        x[1::2] *= -1
        x[2:].reshape(2, -1)[:, 0] *= -1  # one unit against the rest, for a softmax
        with np.errstate(all="ignore"):
            if isinstance(self.base.operation, Recurrent):
                x = self.base.operation.activation.apply(x)
            for position in self.positions[1:]:
                x = self.trial.graph.nodes[position].operation.apply(x)
        low, high = (
            float(np.where(abs(v) < _FAR / 100, v, v * np.inf)) if v else 0.0
            for v in (x.min(), x.max())
        )
        return low, high

    @property
    def span(self) -> str:
        low, high = self.reach
        if np.isinf(high):
            return "any number" if np.isinf(low) else f"nothing below {figure(low)}"
        return (
            f"nothing above {figure(high)}"
            if np.isinf(low)
            else f"only {figure(low)} to {figure(high)}"
        )

    @property
    def seen(self) -> str:
        """Describe the targets."""
        targets, expected = self.trial.targets, self.trial.suite.expected
        if targets.kind == "numbers":
            return f"the targets run from {figure(expected.min())} to {figure(expected.max())}"
        if targets.kind == "classes":
            form = "as indices" if targets.indexed else "one-hot"
            return f"the targets are {targets.width} classes, {form}"
        if targets.kind == "signs":
            return "the targets are −1 or 1"
        several = f"{targets.width} flags, each " if targets.width > 1 else ""
        return f"the targets are {several}0 or 1"

    def single_softmax(self) -> _Fault | None:
        for position, name in self.activations.items():
            if name.endswith("softmax") and self.trial.graph.nodes[position].shape[-1] == 1:
                cause = f"{name} over one unit is always {int(name == 'softmax')}"
                return "single-softmax", cause, f"every test gets the same output, but {self.seen}"
        return None

    def wrong_width(self) -> _Fault | None:
        wanted = self.trial.targets.width
        if wanted == self.width:
            return None
        cause = f"the output has {_units(self.width)}, but the targets need {wanted}"
        return "shape", cause, self.seen

    def unfit_loss(self) -> _Fault | None:
        loss, (low, high) = self.trial.training.loss, self.reach
        if loss is None:
            return None
        if not self.suits(loss):
            return "loss", f"the loss {loss.name} does not fit the targets", self.seen
        evidence, last = f"the network ends in {self.ending}", "".join(self.curves[-1:])
        if loss.logits:
            wrong, wanted = last not in ("", "log_softmax"), "logits"
        elif loss.family == "log":
            wrong, wanted = last != "log_softmax", "logarithms of probabilities"
        elif loss.family in ("categorical", "sparse"):
            wrong, wanted = last != "softmax", "probabilities that sum to 1"
        else:
            wrong, wanted = loss.family == "binary" and (low < 0 or high > 1), "probabilities"
            evidence += f", and so can give {self.span}"
        return ("loss", f"the loss {loss.name} takes {wanted}", evidence) if wrong else None

    def suits(self, loss: Loss) -> bool:
        targets, values = self.trial.targets, self.trial.encoded
        if targets.kind == "classes" and targets.indexed:
            # The tests may hold indices where the training had one-hot rows.
            return loss.family != "binary" or targets.width == 2 or "softmax" not in self.curves
        if loss.family in ("distance", "hinge"):
            return loss.family == "distance" or targets.kind != "numbers"
        if values.min() < 0 or values.max() > 1:
            return False
        if loss.family == "binary":
            return targets.kind != "classes" or targets.width == 2 or "softmax" not in self.curves
        return targets.width > 1 and self.sums_to_one

    @property
    def sums_to_one(self) -> bool:
        return bool(np.allclose(self.trial.encoded.sum(axis=-1), 1, atol=0.02))

    def out_of_reach(self) -> _Fault | None:
        targets, values, (low, high) = self.trial.targets, self.trial.encoded, self.reach
        if self.curves[-1:] == ["softmax"] and not self.sums_to_one:
            sums = values.sum(axis=-1)
            evidence = f"a test's targets sum to {figure(sums.min())} to {figure(sums.max())}"
            return "reach", "the outputs of softmax always sum to 1", evidence
        if targets.kind in ("flags", "classes"):
            if self.curves[-1:] == ["log_softmax"]:
                low, high = np.exp([low, high])
            # Classes are told apart by any rising curve, unless one before it leaves too little.
            missed = len(self.curves) > 1 and (low > 0.1 or high < 0.9)
            missed &= self.curves[-1:] != ["log_softmax"] or "softmax" in self.curves
        else:
            missed = np.square(values - values.clip(low, high)).mean() > _MISSED * values.var()
        if not missed:
            return None
        return "reach", f"with {self.ending}, the output can be {self.span}", self.seen

    def unusual(self) -> _Fault | None:
        """A choice that can work, but often trains badly."""
        loss, suite = self.trial.training.loss, self.trial.suite
        if self.trial.targets.kind not in ("flags", "classes"):
            stuck = np.isin(suite.outcomes[:, 0], self.reach) & (suite.losses > 0)[:, None]
            if self.trial.kind != "regression" or stuck.mean() < 0.5:
                return None
            evidence = f"{stuck.mean():.0%} of the outputs are at its limit, and wrong"
            return "saturated", f"its {self.ending} is stuck, so it cannot learn", evidence
        if self.curves and self.curves[-1] not in _SQUASHES:
            return "activation", f"{self.ending} gives no probabilities", self.seen
        if loss and loss.family == "distance":
            return (
                "loss",
                f"the loss {loss.name} is for numbers, and learns classes slowly",
                self.seen,
            )
        return None

    def symptom(self, fault: _Fault, *, certain: bool) -> Symptom:
        trial, targets, nodes = self.trial, self.trial.targets, self.trial.graph.nodes
        loss, base = trial.training.loss, self.positions[0]
        function, in_keras, in_pytorch = _USUAL[targets.kind]
        edits = []
        slow = loss and loss.family == "distance" and targets.kind in ("flags", "classes")
        # Such a loss was given indices, or it would have refused an output of this width.
        dense = loss and loss.family in ("binary", "categorical") and self.width == 1
        if loss and (slow or not self.suits(loss) or (dense and targets.indexed)):
            name = in_pytorch if trial.training.pytorch else "sparse_" * targets.indexed + in_keras
            loss = named_loss(name)
            edits.append(f"train with the loss {name}")
        if loss and (loss.logits or loss.family == "log"):
            function = "linear" if loss.logits else "log_softmax"
        elif loss and targets.kind == "numbers" and loss.is_of_classes:
            function = "sigmoid" if loss.family == "binary" else "softmax"

        curved = [p for p, name in self.activations.items() if name != "linear"]
        layer = nodes[curved[0]].source if curved and fault[0] != "shape" else self.base.source
        functions = dict.fromkeys(self.activations, "linear")
        rewrite: Rewrite | None = None
        if isinstance(self.base.operation, Recurrent):
            curve = "" if function == "linear" else f" with {function}"
            edits.insert(0, f"end in a dense layer of {_units(targets.width)}{curve}")
            rewrite = Rewrite(base, functions, added={base: (targets.width, function)})
        else:
            if self.curves != [function] * (function != "linear"):
                only = function == "linear" or self.curves[-1:] == [function]
                edits.insert(0, f"remove the {self.curves[0]}" if only else f"use {function}")
            widths = {} if targets.width == self.width else {base: targets.width}
            if widths:
                edits.insert(0, f"give it {_units(targets.width)}")
            if functions and (not widths or isinstance(self.base.operation, Dense)):
                rewrite = Rewrite(
                    base, functions | {(curved or [*functions])[-1]: function}, widths
                )
        if targets.kind == "numbers" and trial.targets_are_large:
            edits.append("standardize the targets")
        edit = " and ".join(filter(None, (", ".join(edits[:-1]), *edits[-1:])))
        two = trial.kind == "class" and len(np.unique(trial.suite.expected)) == 2
        if two and targets.kind in ("numbers", "signs") and self.curves == ["sigmoid"]:
            edit += ", or else recode the two classes as 0 and 1"
        return Symptom(
            kind=fault[0],
            layer=layer,
            cause=fault[1],
            evidence=fault[2],
            edit=edit,
            rewrite=rewrite,
            weight="certain" if certain else "weak",
            reading=self._reading(function),
        )

    def _reading(self, function: str) -> Reading:
        kind, reading = self.trial.targets.kind, self.trial.suite.reading
        if isinstance(reading, Threshold) and self.curves[-1:] == [function]:
            return reading
        if kind == "flags":
            return Sign() if function == "linear" else NearestWhole()
        return Argmax() if kind == "classes" else reading


def _units(count: int) -> str:
    return "one unit" if count == 1 else f"{count:,} units"
