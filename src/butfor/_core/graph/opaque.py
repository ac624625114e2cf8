"""A model that can only be called: a function, a service, or an estimator with no graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import ButforError, InputError, abridge
from butfor._core.graph.decision import Argmax, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.graph.model import Model, Prediction
from butfor._core.runtime.pacing import Cost
from butfor._core.runtime.watch import watched
from butfor._core.space.schema import Floats, Rows, Value

MAX_CLASSES = 1_000

Function = Callable[[Any], Any]


def answers_of(name: str, call: Callable[[], Any], rows: int, cost: Cost | None = None) -> Tensor:
    """Run a model's own code on some rows, and return its answers with shape (rows, values)."""
    try:
        answers = np.asarray(watched(name, call, rows, Cost() if cost is None else cost))
    except ButforError:
        raise
    except (Exception, SystemExit) as error:  # an exit with status 0 would pass every gate
        raise InputError(f"{name}: raised {type(error).__name__}: {error}") from error
    if answers.ndim not in (1, 2) or len(answers) != rows or not answers.size:
        raise InputError(
            f"{name}: was given {rows:,} rows, and must return one value for each, "
            f"but returned the shape {answers.shape}."
        )
    if answers.dtype == object and "float" in pd.api.types.infer_dtype(answers.ravel()):
        answers = answers.astype(np.float64)
    return answers.reshape(rows, -1)


@dataclass(frozen=True, eq=False, kw_only=True)
class OpaqueModel(Model):
    """Calls `function` with a DataFrame of the schema's columns.

    It answers each row with a class, a float (the probability of the second class, or a score
    under `Tolerance`), or one probability for each class.
    """

    function: Function
    arrange: Callable[[Rows], Any] | None = None  # makes its argument, in place of the schema
    probabilities: Function | None = None  # scores, where `function` gives only classes
    gives_classes: bool = False  # take even floats as classes

    @property
    def scores_cost_a_call(self) -> bool:
        return self.probabilities is not None and self.own_rule

    def decide(self, rows: Rows) -> Floats:
        return self._ask(rows, with_scores=False).outcomes

    def predict(self, rows: Rows) -> Prediction:
        return self._ask(rows, with_scores=True)

    def _ask(self, rows: Rows, with_scores: bool) -> Prediction:
        if not len(rows):
            return Prediction(np.empty(0), None)
        self.log.rows += len(rows)
        if self.probabilities and not self.own_rule:
            return self._from_scores(self._call(self.probabilities, rows))
        answers = self._call(self.function, rows)
        floats = answers.dtype.kind == "f" and not self.gives_classes
        if floats or answers.shape[1] > 1 or isinstance(self.rule, Tolerance):
            return self._from_scores(answers)
        if not self.own_rule:
            raise InputError(f"{self.name}: gives classes, so a threshold cannot be applied.")
        scorer = self.probabilities if with_scores else None
        return Prediction(self._outcomes(answers[:, 0]), scorer and self._call(scorer, rows))

    def _call(self, function: Function, rows: Rows) -> Tensor:
        """Return the answers, with shape (rows, values)."""
        arrange = self.arrange or self.schema.to_frame
        answers = answers_of(self.name, lambda: function(arrange(rows)), len(rows), self.log.cost)
        if (gaps := np.flatnonzero(pd.isna(answers).any(axis=1))).size:
            individual = self.schema.individual(rows[gaps[0]])
            raise InputError(f"{self.name}: returned NaN or None for {individual}.")
        return answers

    def _from_scores(self, scores: Tensor) -> Prediction:
        if scores.dtype.kind not in "fiub":
            raise InputError(f"{self.name}: returned {scores[0].tolist()}, where a score was due.")
        width = scores.shape[1]
        if isinstance(self.rule, Tolerance):
            # Of two probabilities one tells all. Otherwise a change in any but the last is missed.
            if width > 2 or (width == 2 and not np.allclose(scores.sum(axis=1), 1, atol=1e-3)):
                raise InputError(f"{self.name}: gives {width} scores, but a tolerance needs one.")
            return Prediction(self.rule.decide(scores), scores)
        if width == 1 and not 0 <= scores.min() <= scores.max() <= 1 and self.own_rule:
            raise InputError(
                f"{self.name}: returned {scores.flat[np.abs(scores - 0.5).argmax()]:g}, which is "
                "not a probability. Return classes as integers or text or, for a score, give a "
                "threshold or a tolerance."
            )
        self.log.classes = self.classes or tuple(range(max(width, 2)))
        if len(self.classes) != max(width, 2):
            raise InputError(
                f"{self.name}: returned {width} score(s) for each row, but the classes are "
                f"{abridge(self.classes)}."
            )
        if width > 2 and not self.own_rule:
            raise InputError(f"{self.name}: has {width} classes, but a threshold needs two.")
        rule = Argmax() if width > 1 and self.own_rule else self.rule
        return Prediction(rule.decide(scores), scores)

    def _outcomes(self, answers: Tensor) -> Floats:
        positions, distinct = pd.factorize(answers, sort=answers.dtype != object)
        outcomes = np.array([self._outcome(answer) for answer in distinct.tolist()], dtype=float)
        return outcomes[positions]

    def _outcome(self, answer: Value) -> int:
        texts = [str(known).strip() for known in self.classes]
        if answer in self.classes:
            return self.classes.index(answer)
        if self.named_classes:
            if str(answer).strip() in texts:
                return texts.index(str(answer).strip())
            # A position is taken for a class only where no class looks like a number.
            worded = not any(text.lstrip("-").isdigit() for text in texts)
            if isinstance(answer, int) and worded and 0 <= answer < len(texts):
                return int(answer)
            raise InputError(
                f"{self.name}: returned {answer!r}, but the classes are {abridge(self.classes)}."
            )
        if len(self.classes) >= MAX_CLASSES:
            raise InputError(
                f"{self.name}: returned over {MAX_CLASSES:,} different classes. "
                "If these are scores, give a tolerance."
            )
        self.log.classes = (*self.classes, answer)
        return len(self.classes) - 1
