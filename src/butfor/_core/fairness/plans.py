"""What audit and prove do. A share is of the time that is left when its stage starts."""

import math

from butfor._core.fairness import caveats, gates, sampling, steps
from butfor._core.fairness.certificates import builder
from butfor._core.fairness.explaining.explain import explain, explain_briefly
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
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.runtime.progress import Progress

AUDIT_SECONDS, PROVE_SECONDS = 10.0, 30.0
_TURNS = 24
_FEW_SPLITS, _FEW_COLUMNS = 1_000, 256  # past these, a moment of branch and bound says nothing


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


def no_witness(findings: Findings) -> bool:
    return not findings.witnesses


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


def flips_in_table(findings: Findings) -> bool:
    return bool(findings.people and findings.people.flipped)


def flips_in_sample(findings: Findings) -> bool:
    return bool(findings.estimate.found)


def uncounted(findings: Findings) -> bool:
    """Whether there is anybody left to try, as there is unless the domain was enumerated."""
    return not findings.estimate.enumerated


def steady(findings: Findings) -> bool:
    return not findings.noisy


def gate_is_open(findings: Findings) -> bool:
    limit, certified = findings.options.max_rate, findings.certified
    return limit is not None and certified.lower <= limit < certified.upper


def gate_closes(findings: Findings, update: Progress) -> bool:
    limit, lower, upper = findings.options.max_rate, update.lower, update.upper
    return not (limit is None or lower is None or upper is None or lower <= limit < upper)


def quick_to_certify(findings: Findings) -> bool:
    nodes = findings.problem.model.opened().graph.nodes
    splits = sum(len(n.operation.left) // 2 for n in nodes if isinstance(n.operation, TreeEnsemble))
    narrow = all(math.prod(node.shape) <= _FEW_COLUMNS for node in nodes)
    return splits <= _FEW_SPLITS and narrow and BranchAndBound not in findings.outcomes


def plain(findings: Findings) -> bool:
    return findings.problem.relation.plain


# fmt: off
# Settles whether there is a witness. Each prover gets a short turn, the quickest first.
DECIDE = (
    Stage(Structure(),                          always=True),
    Stage(Solver(),                       0.8,  [unsettled]),
    Stage(Surrogate(),                    0.9,  [unsettled, uncounted]),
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

# The table's people come first, since they matter most, and may settle the verdict.
BEGIN_AUDIT = (
    Stage(Structure(),                          always=True),
    Stage(steps.check_table,              0.9,  always=True),
    Stage(steps.replay_found,             1.0,  [flips_in_table], always=True),
    Stage(sampling.enumerate_domain,      0.5,  [unproved]),
)

TIGHTEN = (
    Stage(sampling.tighten,               0.75, [uncounted, steady, timed]),
    Stage(steps.replay_found,             1.0,  [unsettled, flips_in_sample], always=True),
)

# For a black box without a witness the gaps matter more than the rate, and so go before it.
AFTER_SAMPLING = (
    Stage(steps.replay_found,                   always=True),
    Stage(caveats.check_spelling,         1.0,  [unsettled, opaque]),
    Stage(Descent(rounds=8),              0.2,  [unsettled, uncounted]),
    Stage(Solver(),                       0.7,  [unsettled]),
    Stage(Surrogate(),                    0.7,  [unsettled, uncounted]),
    Stage(steps.study_labels,             0.2),
    Stage(TIGHTEN,                        1.0,  [unfair]),
    Stage(TIGHTEN,                        1.0,  [unsettled, opened_up]),
    Stage(steps.study_links,              0.5),
    Stage(study_gap,                      0.9,  [proved]),
    Stage(study_gap,                      0.9,  [unsettled, opaque]),
    Stage(study_gap,                      0.1,  [unsettled, opened_up]),
    Stage(study_gap,                      0.1,  [unfair]),
    Stage(TIGHTEN,                        1.0,  [unsettled, opaque]),
)

# In each turn, the checker or the prover tightens its bounds, whichever has the wider.
_TURN = (
    Stage(builder.grow,                   1.0,  [builder.is_behind]),
    Stage(BranchAndBound(),               1.0,  [unproved]),
)
TAKE_TURNS = tuple(Stage(_TURN, 1 / left, [certifying, timed]) for left in range(_TURNS, 0, -1))

# The last of the time goes to the certified rate. A first stretch shows where to sample.
CERTIFY = (
    Stage(BranchAndBound(),               0.1,  [unfair, uncounted, timed, not_certifying], 1.0),
    Stage(sampling.sample_open_boxes,     0.1,  [unfair, uncounted, timed, plain], 1.0),
    *TAKE_TURNS,
    Stage(builder.grow,                   0.5,  [certifying], always=True),
    Stage(BranchAndBound(),               1.0,  [unproved]),
)

AUDIT = (
    *BEGIN_AUDIT,
    Stage(sampling.sample,                0.2,  [unproved, uncounted, opened_up], at_most=2.0),
    Stage(sampling.sample,                0.4,  [unproved, uncounted, opaque]),
    *AFTER_SAMPLING,
    Stage(explain,                        0.2,  [unfair, explicable, opened_up], 3.0, at_least=0.8),
    Stage(explain,                        0.9,  [unfair, explicable, opaque], 3.0, at_least=0.8),
    Stage(builder.grow,                   0.75, [certifying, no_witness]),
    Stage(BranchAndBound(),               0.6,  [unsettled, no_epsilon]),
    Stage(IntegerPrograms(),              0.6,  [unsettled]),
    *CERTIFY,
    *CONCLUDE,
    Stage(gates.judge,                          always=True),
)

# With no budget given, an audit ends once the verdict, the gates and the rate are known.
BRIEF_AUDIT = (
    *BEGIN_AUDIT,
    Stage(sampling.sample,                0.2,  [unproved, uncounted, opened_up], at_most=1.0),
    Stage(sampling.sample,                0.4,  [unproved, uncounted, opaque]),
    *AFTER_SAMPLING,
    Stage(BranchAndBound(True),           0.6,  [unsettled, no_epsilon]),
    Stage(IntegerPrograms(),              0.6,  [unsettled]),
    Stage(BranchAndBound(True),           1.0,  [unsettled]),
    Stage(explain_briefly,                0.2,  [unfair, explicable], 1.0, at_least=0.8),
    Stage(BranchAndBound(),               1.0,  [unproved, gate_is_open], until=gate_closes),
    Stage(BranchAndBound(compiles=False), 1.0,  [unproved, opened_up, quick_to_certify], 0.3),
    *CONCLUDE,
    Stage(gates.judge,                          always=True),
    Stage(caveats.offer_more,                   always=True),
)

PROVE = (
    Stage(export_dual),
    Stage(Structure(),                          always=True),
    Stage(steps.check_table,              0.5,  always=True),
    Stage(sampling.enumerate_domain,      0.2,  [unproved]),
    Stage(sampling.sample,                0.05, [unproved, uncounted, opened_up], at_most=1.0),
    Stage(sampling.sample,                0.2,  [unproved, uncounted, opaque]),
    Stage(steps.replay_found,                   always=True),
    Stage(caveats.check_spelling,         1.0,  [unsettled, opaque]),
    Stage(DECIDE,                         1.0,  [not_certifying]),
    Stage(DECIDE,                         0.5,  [certifying]),
    Stage(sampling.tighten,               0.5,  [unfair, uncounted, steady, timed]),
    Stage(explain,                        0.25, [proved, explicable], 0.5, at_least=0.4),
    Stage(explain,                        0.15, [unfair, explicable, opened_up], 30, at_least=0.3),
    Stage(explain,                        0.9,  [unfair, explicable, opaque], 4.5, at_least=1.8),
    Stage(builder.grow,                   0.75, [certifying, no_witness]),
    *CERTIFY,
    *CONCLUDE,
)

# The rate alone, as `repair` measures each version of a model.
MEASURE = (
    Stage(Structure()),
    Stage(sampling.sample,                0.4,  [unproved]),
    Stage(BranchAndBound(),               1.0,  [unproved]),
)
# fmt: on
