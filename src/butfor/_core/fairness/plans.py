"""What audit, prove and search do. A share is of the time that is left when its stage starts."""

from butfor._core.fairness import caveats, gates, steps
from butfor._core.fairness.certificates import builder
from butfor._core.fairness.explaining.explain import explain
from butfor._core.fairness.exporting import export_dual
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.gap import study_gap
from butfor._core.fairness.pipeline import Stage
from butfor._core.fairness.provers import (
    BranchAndBound,
    Descent,
    IntegerPrograms,
    Solver,
    Structure,
    Surrogate,
)
from butfor._core.fairness.searching import strategy

AUDIT_SECONDS, PROVE_SECONDS = 10.0, 30.0


def unsettled(findings: Findings) -> bool:
    return not (findings.witnesses or findings.proved)


def unproved(findings: Findings) -> bool:
    return not findings.proved


def proved(findings: Findings) -> bool:
    return findings.proved


def opened_up(findings: Findings) -> bool:
    return findings.problem.model.is_open


def opaque(findings: Findings) -> bool:
    return not opened_up(findings)


def explicable(findings: Findings) -> bool:
    """Explanations count plain witnesses, which a noisy model's answers cannot do."""
    return findings.problem.relation.plain and not findings.noisy


def unfair(findings: Findings) -> bool:
    return bool(findings.witnesses)


def timed(findings: Findings) -> bool:
    return findings.options.boxes is None or findings.options.seconds is not None


def certifying(findings: Findings) -> bool:
    return findings.options.certificate is not None


def not_certifying(findings: Findings) -> bool:
    return not certifying(findings)


def no_epsilon(findings: Findings) -> bool:
    return not findings.problem.relation.epsilon


def no_programs(findings: Findings) -> bool:
    return bool((tried := findings.outcomes.get(IntegerPrograms)) and tried.reason)


def not_pyfair(findings: Findings) -> bool:
    """PyFair's strategies are there to explore paths, so they take no shortcut."""
    return opaque(findings) or findings.options.strategy not in ("concolic", "dual")


def unconfirmed(findings: Findings) -> bool:
    return not findings.certified.proof


def searched(findings: Findings) -> bool:
    return "search" in findings.parts and not findings.veto


# fmt: off
# Settles whether there is a witness. Each prover gets a short turn, the quickest first.
DECIDE = (
    Stage(Structure(),                          always=True),
    Stage(Solver(),                       0.8,  [unsettled]),
    Stage(Surrogate(),                    0.9,  [unsettled]),
    Stage(Descent(rounds=4),              0.1,  [unsettled]),
    Stage(IntegerPrograms(),              0.25, [unsettled]),
    Stage(BranchAndBound(True),           0.55, [unsettled, no_epsilon]),
    Stage(Descent(rounds=8),              0.2,  [unsettled]),
    Stage(IntegerPrograms(),              1.0,  [unsettled]),
    Stage(BranchAndBound(True),           0.7,  [unsettled, no_epsilon, no_programs]),
    Stage(Descent(rounds=None),           1.0,  [unsettled, no_programs, timed]),
)

CONCLUDE = (
    Stage(steps.confirm_model,                  always=True),
    Stage(builder.write,                        always=True),
    Stage(caveats.find_unvaried,                always=True),
    Stage(caveats.add_caveats,                  always=True),
)

AUDIT = (
    Stage(Structure(),                          always=True),
    Stage(steps.check_table,              0.9,  always=True),
    Stage(steps.sample,                   0.2,  [unproved, opened_up], at_most=2.0),
    Stage(steps.sample,                   0.4,  [unproved, opaque]),
    Stage(steps.replay_found,                   always=True),
    Stage(caveats.check_spelling,         1.0,  [unsettled, opaque]),
    Stage(Descent(rounds=8),              0.2,  [unsettled]),
    Stage(Solver(),                       0.7,  [unsettled]),
    Stage(Surrogate(),                    0.7,  [unsettled]),
    Stage(steps.study_labels,             0.2),
    Stage(steps.study_links,              0.5),
    Stage(study_gap,                      0.9,  [proved]),
    Stage(study_gap,                      0.9,  [unsettled, opaque]),
    Stage(study_gap,                      0.1,  [unsettled, opened_up]),
    Stage(study_gap,                      0.1,  [unfair]),
    Stage(explain,                        0.2,  [unfair, explicable, opened_up], 3.0, at_least=0.8),
    Stage(explain,                        0.9,  [unfair, explicable, opaque], 3.0, at_least=0.8),
    Stage(builder.grow,                   0.75, [certifying], always=True),
    Stage(BranchAndBound(),               0.6,  [unsettled, no_epsilon]),
    Stage(IntegerPrograms(),              0.6,  [unsettled]),
    Stage(BranchAndBound(),               1.0,  [unproved]),
    *CONCLUDE,
    Stage(gates.judge,                          always=True),
)

PROVE = (
    Stage(export_dual),
    Stage(Structure(),                          always=True),
    Stage(steps.check_table,              0.5,  always=True),
    Stage(steps.sample,                   0.05, [unproved, opened_up], at_most=1.0),
    Stage(steps.sample,                   0.2,  [unproved, opaque]),
    Stage(steps.replay_found,                   always=True),
    Stage(caveats.check_spelling,         1.0,  [unsettled, opaque]),
    Stage(DECIDE,                         1.0,  [not_certifying]),
    Stage(DECIDE,                         0.5,  [certifying]),
    Stage(explain,                        0.25, [proved, explicable], 0.5, at_least=0.4),
    Stage(explain,                        0.15, [unfair, explicable, opened_up], 30, at_least=0.3),
    Stage(explain,                        0.9,  [unfair, explicable, opaque], 4.5, at_least=1.8),
    Stage(builder.grow,                   0.75, [certifying], always=True),
    Stage(BranchAndBound(),               1.0,  [unproved]),
    *CONCLUDE,
)

SEARCH = (
    Stage(Structure(),                    1.0,  [not_pyfair]),
    Stage(strategy.confirm_in_budget,     1.0,  [proved]),
    Stage(strategy.run_strategy,          1.0,  [unconfirmed], always=True),
    Stage(strategy.confirm_in_budget,     1.0,  [proved, searched], always=True),
    Stage(strategy.count_calls,                 always=True),
    Stage(caveats.find_unvaried,                always=True),
    Stage(caveats.add_caveats,                  always=True),
)

# The rate alone, as `repair` measures each version of a model.
MEASURE = (
    Stage(Structure()),
    Stage(steps.sample,                   0.4,  [unproved]),
    Stage(BranchAndBound(),               1.0,  [unproved]),
)
# fmt: on
