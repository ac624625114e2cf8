"""How far a person is from approval, in the model's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from butfor._core.graph.columnwise import Arithmetic, Cast, Select
from butfor._core.graph.decision import Threshold, where_decided
from butfor._core.graph.dense import Dense
from butfor._core.graph.encoding import Encoding, encodings
from butfor._core.graph.graph import Graph, Node, Operation
from butfor._core.graph.logits import Logits
from butfor._core.graph.model import Model, Prediction
from butfor._core.graph.ranges import Intervals, bound_scores
from butfor._core.space.schema import Floats, Mask, Rows

_LEAST_PROBABILITY = 1e-12  # keeps the log-odds of 0 and 1 finite


@dataclass(frozen=True, eq=False)
class Core:
    """The one step that mixes features: the margin is `step(columns) @ weights + offset`."""

    step: Operation
    columns: tuple[Encoding, ...]
    weights: Floats
    offset: float
    eps: float  # of the coarsest precision from there on
    flatness: float  # how far the margin must move to move the score by 1, at the cut

    def rounding_error(self, terms: int, size: float) -> float:
        """Return a margin below which nobody is approved, however a sum of such terms is rounded.

        Each addition errs by at most eps / 2 of the terms' total size. The rest covers the steps
        after the sum, and the last sigmoid.
        """
        return self.eps * ((terms + 16) * size + 64 * self.flatness)


@dataclass(frozen=True, eq=False)
class Margin:
    """The best favorable class's lead over the others: log-odds, where the model has them."""

    model: Model
    favorables: tuple[int, ...]

    def __call__(self, rows: Rows) -> tuple[Floats, Mask]:
        """Return each row's margin, and whether it is approved."""
        merits: Floats | None
        if self.model.is_open:
            logits = self._logits.graph.evaluate(rows)
            merits, outcomes = self._logits.merits(logits), self._logits.decide(logits)
        else:
            prediction = self.model.predict(rows)
            merits, outcomes = self._merits(prediction), prediction.outcomes
        approved = np.isin(outcomes, self.favorables)
        return np.where(approved, 0.5, -0.5) if merits is None else self._lead(merits), approved

    def approves(self, rows: Rows) -> Mask:
        return np.isin(self.model.decide(rows), self.favorables)

    def replays(self, rows: Rows) -> Mask:
        """Tell which rows are approved, by the model's own library where that is at hand."""
        return np.isin(self.model.replay(rows), self.favorables)

    def may_approve(self, low: Rows, high: Rows) -> Mask:
        """Return False for each box in which the opened model provably approves nobody."""
        graph, rule = where_decided(self.model.opened().graph, self.model.rule)
        scores = bound_scores(graph, Intervals(low, high, np.isnan(low)))
        wanted = np.isin(np.arange(scores.low.shape[1]), self.favorables)
        raised = (
            np.full_like(wanted, 1 in self.favorables) if isinstance(rule, Threshold) else wanted
        )
        best = rule.decide(np.where(raised, scores.high, scores.low))
        return np.asarray(np.isin(best, self.favorables) | scores.gap.any(axis=1))

    @cached_property
    def core(self) -> Core | None:
        """The model as one step between its encoding and a straight line, if it is that."""
        if not self.model.is_open or self._logits.weights.shape[1] != 2:
            return None
        graph, prefix = self._logits.graph, encodings(self._logits.graph)
        mixed = [node for place, node in enumerate(graph.nodes) if place not in prefix]
        if not mixed or len(mixed[0].inputs) != 1 or len(self.favorables) != 1:
            return None
        places = [graph.nodes.index(node) for node in mixed]
        if any(
            n.inputs != (p,) or not _is_affine(n) for n, p in zip(mixed[1:], places, strict=False)
        ):
            return None
        # Without its roundings, the tail is a straight line, which these points determine.
        width = mixed[0].shape[0]
        points = np.vstack([np.zeros(width), np.eye(width)])
        for node in mixed[1:]:
            points = points if isinstance(node.operation, Cast) else node.operation.apply(points)
        offset, *ends = self._lead(self._logits.merits(points))
        eps = max(float(np.finfo(node.dtype).eps) for node in (*mixed, self._graph.output))
        columns = prefix[mixed[0].inputs[0]]
        cut = rule.cut if isinstance(rule := self._logits.rule, Threshold) else 0.5
        flatness = 1 / max(cut * (1 - cut), 1e-300) if self._logits.squash else 1.0
        weights = np.array(ends) - offset
        return Core(mixed[0].operation, columns, weights, float(offset), eps, flatness)

    @property
    def _graph(self) -> Graph:
        return self.model.opened().graph

    @cached_property
    def _logits(self) -> Logits:
        return Logits.of(self._graph, self.model.rule)

    def _merits(self, prediction: Prediction) -> Floats | None:
        if prediction.scores is None:
            return None
        scores, rule = prediction.scores.astype(np.float64), self.model.rule
        if scores.shape[1] > 2:
            return np.asarray(np.log(scores.clip(_LEAST_PROBABILITY)))
        cut = rule.cut if isinstance(rule, Threshold) else 0.5
        both = np.append(scores[:, -1], cut)
        if 0 < cut < 1 and 0 <= both.min() <= both.max() <= 1:
            both = logit(both.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return np.column_stack([np.zeros(len(scores)), both[:-1] - both[-1]])

    def _lead(self, merits: Floats) -> Floats:
        wanted = np.isin(np.arange(merits.shape[1]), self.favorables)
        lead = merits[:, wanted].max(axis=1) - merits[:, ~wanted].max(axis=1, initial=-np.inf)
        return np.asarray(np.nan_to_num(lead, nan=-1e30, posinf=1e30, neginf=-1e30))


def _is_affine(node: Node) -> bool:
    step = node.operation
    if isinstance(step, Arithmetic):
        return step.kind in ("add", "subtract", "multiply", "divide")
    return isinstance(step, Cast | Select | Dense)
