"""From symptoms to findings: each edit is refit on some tests, and judged on the others."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from butfor._core.errors import InputError
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Graph
from butfor._core.mutate.rebuild import NOWHERE, Rewrite, weighted_positions
from butfor._core.mutate.refit import Examples, Link, graph_cost, refit
from butfor._core.mutate.suite import Reading, Sign
from butfor._core.repair.changes import LEVEL, chance_of_luck
from butfor._core.repair.findings.layers import layer_symptoms
from butfor._core.repair.findings.output import output_symptoms
from butfor._core.repair.findings.symptom import Symptom
from butfor._core.repair.trial import Trial
from butfor._core.results.repair import LayerFinding, Retraining
from butfor._core.runtime.budget import Budget
from butfor._core.space.schema import Floats, Mask

_FEWEST_ROWS, _MOST_ROWS, _WORK_FOR_ROWS = 300, 3000, 3e9
_FEWEST_TO_FIT, _FEWEST_TO_CHECK = 12, 40
# A large gain takes this share off the loss, and is at least that share of the loss of guessing.
_LARGE_SHARE, _LARGE_GAIN = 0.3, 0.08
_WORDS = ("layer", "kind", "cause", "evidence", "edit")
_HARDLY_LEARNED = 0.7  # of the loss of guessing


@dataclass(frozen=True, eq=False)
class Diagnosis:
    findings: tuple[LayerFinding, ...]
    graph: Graph  # after the edits, up to the last that is confirmed
    reading: Reading  # of its output
    applied: tuple[LayerFinding, ...]  # those edits
    longer_training: Retraining | None  # if there is no finding, and that alone gains much


@dataclass(frozen=True, eq=False)
class _Version:
    rewrite: Rewrite
    graph: Graph
    reading: Reading
    losses: Floats  # of the held-out tests


def diagnose(
    trial: Trial, held_out: Mask, budget: Budget, rng: np.random.Generator, effort: float = 1.0
) -> Diagnosis:
    """Try each symptom's edit on top of those kept so far, so that an effect is not a finding."""
    bench = _Bench(trial, held_out, budget, rng, effort)
    original = _Version(Rewrite(), trial.graph, trial.suite.reading, bench.unseen.losses)
    if not weighted_positions(trial.graph):
        return Diagnosis((), trial.graph, original.reading, (), None)
    of_output = list(output_symptoms(trial))
    symptoms = [*layer_symptoms(trial, bench.seen.rows), *of_output]
    symptoms.sort(key=lambda s: -1 - (s in of_output) if s.weight == "certain" else s.is_effect)
    findings, now, best, applied = list[LayerFinding](), original, original, 0

    def finding(symptom: Symptom, after: _Version | None) -> LayerFinding:
        return LayerFinding(
            **{name: getattr(symptom, name) for name in _WORDS},
            line=trial.line(symptom.layer),
            refit=bench.compare(original, after) if after else None,
            confirmed=bool(after and _is_better(after, original)),
        )

    for symptom in symptoms:
        certain = symptom.weight == "certain"
        if not certain and (not bench.has_room(now) or _is_made(symptom.rewrite, now.rewrite)):
            continue
        after = bench.attempt(
            now, symptom.rewrite, symptom.reading, certain or symptom in of_output
        )
        if certain or (after and bench.is_worth(symptom, now, after)):
            findings.append(finding(symptom, after))
            now = after or now
            if findings[-1].confirmed and now.losses.mean() < best.losses.mean():
                best, applied = now, len(findings)
    longer = None
    if not findings and bench.has_room(now):
        if (after := bench.attempt(now, Rewrite())) and bench.gains_much(after, now):
            longer = bench.compare(now, after)
        elif bench.hardly_learned:  # and a strong symptom is the best reason there is
            strong = [symptom for symptom in symptoms if symptom.weight == "strong"][:1]
            findings = [finding(s, bench.attempt(now, s.rewrite, s.reading)) for s in strong]
    made = tuple(one for one in findings[:applied] if one.refit)
    return Diagnosis(tuple(findings), best.graph, best.reading, made, longer)


def _is_made(rewrite: Rewrite | None, made: Rewrite) -> bool:
    return rewrite is not None and (made | rewrite) == made


def _is_better(after: _Version, before: _Version) -> bool:
    """Make Wilcoxon's signed-rank test. Where all gains are of one size, that is a sign test."""
    moved = after.losses != before.losses
    gains = before.losses[moved] - after.losses[moved]
    _, tied, counts = np.unique(np.abs(gains), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[tied]
    if len(counts) > 1:
        chance = ndtr(-(np.sign(gains) @ ranks) / np.linalg.norm(ranks))
    else:
        chance = chance_of_luck(int((gains > 0).sum()), int((gains < 0).sum()))
    return bool(chance <= LEVEL and after.losses.mean() < before.losses.mean())


class _Bench:
    """The tests in their two parts, and the refits that are made on them."""

    def __init__(
        self, trial: Trial, held_out: Mask, budget: Budget, rng: np.random.Generator, effort: float
    ) -> None:
        self.trial, self.budget, self.effort = trial, budget, effort
        affordable = effort * _WORK_FOR_ROWS / (1 + graph_cost(trial.graph))
        order = rng.permutation(len(held_out))
        order = order[: int(np.clip(affordable, _FEWEST_ROWS, effort * _MOST_ROWS))]
        seen = order[~held_out[order]]
        self.seen, self.unseen = trial.suite[seen], trial.suite[order[held_out[order]]]
        self.targets = trial.encoded[seen]
        self.checking = len(seen) // 6 if len(seen) >= _FEWEST_TO_CHECK else 0
        self.guessing = trial.suite.loss_of_guessing
        self.hardly_learned = trial.suite.losses.mean() > _HARDLY_LEARNED * self.guessing
        self._seed = int(rng.integers(2**32))
        self._tried: dict[str, _Version | None] = {}

    def has_room(self, version: _Version) -> bool:
        """Tell whether a large gain is still possible."""
        losses = version.losses if len(self.unseen) >= _FEWEST_TO_FIT else self.trial.suite.losses
        return bool(losses.mean() > _LARGE_GAIN * self.guessing)

    def gains_much(self, after: _Version, before: _Version) -> bool:
        was, now = before.losses.mean(), after.losses.mean()
        large = now <= min((1 - _LARGE_SHARE) * was, was - _LARGE_GAIN * self.guessing)
        return large and now < self.guessing and _is_better(after, before)

    def is_worth(self, symptom: Symptom, now: _Version, after: _Version) -> bool:
        if not self.gains_much(after, now):
            return False
        control = self.attempt(now, symptom.control)
        return symptom.control is None or (control is not None and self.gains_much(after, control))

    def compare(self, before: _Version, after: _Version) -> Retraining:
        return Retraining(
            rows=len(self.seen),
            held_out=len(self.unseen),
            before=before.losses.mean(),
            after=after.losses.mean(),
        )

    def attempt(
        self,
        now: _Version,
        edit: Rewrite | None,
        reading: Reading | None = None,
        thorough: bool = False,
    ) -> _Version | None:
        """Make one more edit, and refit. Return None if that cannot be done.

        A thorough attempt also tries the edit with no training, and with all weights drawn anew,
        since a fault can ruin the layers before it. The checking rows choose among these.
        """
        if edit is None or len(self.seen) < _FEWEST_TO_FIT:
            return None
        rewrite, reading = now.rewrite | edit, reading or now.reading
        versions = [self._fitted(rewrite, reading)]
        if thorough and (warm := versions[0]):
            versions.insert(0, self._fitted(replace(rewrite, fresh=NOWHERE), reading, False))
            if self.has_room(warm):
                versions.append(self._fitted(replace(rewrite, fresh=0), reading))
        made = [version for version in versions if version]
        if len(made) < 2:
            return next(iter(made), None)
        checking = replace(self.seen[: self.checking or None], reading=reading)
        chosen = min(made, key=lambda version: checking.run_on(version.graph).losses.mean())
        return replace(chosen, rewrite=chosen.rewrite | rewrite)

    def _fitted(self, rewrite: Rewrite, reading: Reading, train: bool = True) -> _Version | None:
        key = repr((rewrite, reading, train))
        if key not in self._tried and not self.budget.spent:
            graph = self._fit(rewrite, reading, train)
            if graph and not self.budget.spent:
                losses = replace(self.unseen, reading=reading).run_on(graph).losses
                self._tried[key] = _Version(rewrite, graph, reading, losses)
        return self._tried.get(key)

    def _fit(self, rewrite: Rewrite, reading: Reading, train: bool) -> Graph | None:
        trial, rng = self.trial, np.random.default_rng(self._seed)
        layers = trial.training.layers.items()
        frozen = {name for name, layer in layers if layer.frozen} - rewrite.thawed
        try:
            graph = rewrite.build(trial.graph, frozen, rng)
        except InputError:
            return None
        if (graph.output.shape or (1,))[-1] != trial.targets.width:
            return None
        if not train:
            return graph
        last = weighted_positions(trial.graph)[-1]
        is_new = rewrite.fresh <= last and trial.graph.nodes[last].source not in frozen
        return refit(
            graph,
            Examples(self.seen.rows, self.targets, self.checking, self._link(graph, reading)),
            frozen=frozen,
            scale_inputs=rewrite.scaled,
            scale_targets=trial.targets.kind == "numbers" and is_new,
            effort=self.effort,
            budget=self.budget,
            rng=rng,
        )

    def _link(self, graph: Graph, reading: Reading) -> Link:
        """Choose a loss under which the output keeps its meaning."""
        kind, loss = self.trial.targets.kind, self.trial.training.loss
        ending = graph.output.operation.name
        if kind not in ("flags", "classes"):
            return "linear"
        if ending == "sigmoid" or (kind == "flags" and reading in (Sign(), Threshold(0))):
            return "sigmoid"
        logits = kind == "classes" and ending == "linear" and (loss is None or loss.logits)
        return "softmax" if logits or ending.endswith("softmax") else "linear"
