"""The rate in a population fitted to the table, since most of a domain is nobody real."""

from collections.abc import Sequence

import numpy as np

from butfor._core.certify.rate import Bounds
from butfor._core.fairness.explaining.certifier import Certifier, Question, telling_rate
from butfor._core.loading.problem import Problem
from butfor._core.results.explanation import Population
from butfor._core.runtime.budget import Budget
from butfor._core.search.estimate import estimate_rate
from butfor._core.space.population import fit_mixture
from butfor._core.space.schema import Floats

_CALLS = 200_000
_SLACK = 1e-9  # relative; far above the rounding of the weights


def study_population(
    problem: Problem, certifier: Certifier, budget: Budget, seed: int, boxes: int | None
) -> Population | None:
    if problem.data is None or not len(problem.data) or budget.spent:
        return None
    model, variants = problem.model, problem.variants
    mixture = fit_mixture(model.schema, problem.data.rows, budget.portion(0.2), seed)
    estimate = estimate_rate(
        model, problem.relation, budget.portion(0.3 if problem.model.is_open else 1), seed=seed,
        most=_CALLS // len(variants), draw=mixture.draw, workers=certifier.workers,
    )  # fmt: skip
    parts = zip(mixture.components, mixture.weights, strict=True)
    found = certifier.bound_rates([Question(variants, *part) for part in parts], budget, boxes)
    lower, upper = mix(found, mixture.weights, constrained=bool(variants.constraints))
    rate = telling_rate(lower, upper, estimate, variants.complete)
    return Population(rate=rate, components=len(mixture.weights))


def mix(
    parts: Sequence[Bounds | None], weights: Floats, *, constrained: bool
) -> tuple[float, float]:
    """Bound the rate of a mixture, given the bounds of those components that have any."""
    # For each: the least and most mass that has a witness, and that meets the constraints.
    masses = np.tile([0.0, 1.0, 0.0 if constrained else 1.0, 1.0], (len(parts), 1))
    for own, bounds in zip(masses, parts, strict=True):
        if bounds is not None:
            least, most = bounds.admitted
            # This undoes the division that made each bound a rate. An upper bound of 1 was capped.
            upper = bounds.upper * least if bounds.upper < 1 else most
            own[:] = bounds.lower * most, upper, least, most
    lower, upper, least, most = (weights @ masses).tolist()
    return (
        lower / most * (1 - _SLACK) if most > 0 else 0.0,
        min(1.0, upper / least * (1 + _SLACK)) if least > 0 else 1.0,
    )
