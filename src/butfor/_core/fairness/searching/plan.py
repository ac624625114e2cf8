"""What search does."""

from butfor._core.fairness import caveats
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.pipeline import Stage
from butfor._core.fairness.provers import Structure
from butfor._core.fairness.searching import strategy


def proved(findings: Findings) -> bool:
    return findings.proved


def not_pyfair(findings: Findings) -> bool:
    """PyFair's strategies are there to explore paths, so they take no shortcut."""
    return not findings.problem.model.is_open or findings.options.strategy not in (
        "concolic",
        "dual",
    )


def unconfirmed(findings: Findings) -> bool:
    return not findings.certified.proof


def searched(findings: Findings) -> bool:
    return "search" in findings.parts and not findings.veto


# fmt: off
SEARCH = (
    Stage(Structure(),                    1.0,  [not_pyfair]),
    Stage(strategy.confirm_in_budget,     1.0,  [proved]),
    Stage(strategy.run_strategy,          1.0,  [unconfirmed], always=True),
    Stage(strategy.confirm_in_budget,     1.0,  [proved, searched], always=True),
    Stage(strategy.count_calls,                 always=True),
    Stage(caveats.find_unvaried,                always=True),
    Stage(caveats.add_caveats,                  always=True),
)
# fmt: on
