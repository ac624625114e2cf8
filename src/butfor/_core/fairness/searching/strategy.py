"""The stage of `search` that runs a strategy, within budgets of calls, tests and seconds."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from butfor._core.errors import InputError
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.options import Options
from butfor._core.fairness.provers import Outcome
from butfor._core.fairness.searching.describing import Describer
from butfor._core.fairness.searching.examples import Examples
from butfor._core.fairness.searching.texts import TextModel
from butfor._core.loading.vetting import confirm_for_proof
from butfor._core.results.provenance import describe
from butfor._core.results.search import Ending, Spending, Yield
from butfor._core.runtime.checkpoint import open_checkpoint
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress
from butfor._core.search import sg
from butfor._core.search.estimate import Estimate
from butfor._core.search.journal import Journal
from butfor._core.search.nearest import RealRows
from butfor._core.search.oracle import Oracle, StaleJournal
from butfor._core.search.sg_settings import SG
from butfor._core.search.strategies import run_to_end, strategy_named
from butfor._core.search.tester import Tester

_SECONDS_FRESH = 3600
_LEAST_SAMPLES = 30  # for an estimate worth giving
_CALLS_TO_COMPARE = 2 * 4_096  # what the comparison with a library sends, or 16 for each variant
_LEAST_STEADY = 8
_CALLS_TO_MOVE_ONE = 60
_SHARE_FOR_EXAMPLES = 0.04  # of the calls, at most, to move them; and as much to replay them
_SHARE_FOR_THE_REPORT = 0.1  # of the seconds
_SECONDS_TO_LIST_A_FEATURE = 1e-5  # of one witness


class Reserve:
    """Keeps back from each stage the calls and the time that the later ones need."""

    def __init__(self, oracle: Oracle, examples: int, *, movable: bool) -> None:
        self._oracle, self.examples = oracle, examples
        limited = math.isfinite(oracle.limit)
        share = int(oracle.limit * _SHARE_FOR_EXAMPLES) if limited else 0
        self._to_replay = 2 * min(examples, max(1, share // 2)) if limited else 0
        self._to_move = min(share, examples * _CALLS_TO_MOVE_ONE) if movable else 0
        remaining = oracle.budget.remaining
        self._seconds = remaining * _SHARE_FOR_THE_REPORT if math.isfinite(remaining) else 0
        self._to_list = 0.0

    def for_search(self, finds: int) -> None:
        self._to_list = finds * len(self._oracle.model.schema.features) * _SECONDS_TO_LIST_A_FEATURE
        self._hold(self._to_replay + self._to_move * bool(finds), self._seconds + self._to_list)

    def for_moving(self) -> None:
        self._hold(self._to_replay, self._seconds / 2 + self._to_list / 2)

    def for_replay(self) -> None:
        self._hold(0, 0.0)

    def _hold(self, calls: int, seconds: float) -> None:
        self._oracle.held_calls, self._oracle.held_seconds = calls, seconds


def strategy_name(options: Options) -> str:
    return "sg" if isinstance(options.strategy, SG) else options.strategy


def confirm_in_budget(findings: Findings, context: Context) -> None:
    """Check a proof, which is about the graph, against the model itself, if the calls allow it."""
    problem, limit = findings.problem, findings.options.calls
    model = problem.model
    needed = max(_CALLS_TO_COMPARE, 16 * len(problem.variants))
    if model.library and limit is not None and limit - model.calls < needed:
        findings.veto = "too few calls were left to check the proof against the model's library"
    else:
        findings.veto = confirm_for_proof(problem, context.budget, context.seed)


def run_strategy(findings: Findings, context: Context) -> None:
    problem, options = findings.problem, findings.options
    real = None
    with context.budget.paused():  # start-up: importing the model's library, loading a kernel
        _ = problem.model.library
        if problem.data is not None:
            context.progress(Progress("Indexing the table"))
            real = RealRows(problem.variants, problem.data.rows)
            real.compile()
    with threadpool_limits(context.workers.count):
        try:
            _search(findings, context, real, options.resume)
        except StaleJournal:
            findings.notes.append("The model answers otherwise than before, so nothing was reused.")
            _search(findings, context, real, resume=False)


def count_calls(findings: Findings, context: Context) -> None:
    """Put on record what was spent, whichever stage spent it."""
    problem, options, parts = findings.problem, findings.options, findings.parts
    spent = parts.get("search") or Spending(
        tests=0, found=0, calls=0, reused=0, calls_to_first=None,
        strategy=strategy_name(options), ending="interrupt", sources={}, counts={},
    )  # fmt: skip
    ending = "proved" if findings.certified.proof else spent.ending.replace("proved", "finished")
    parts["search"] = spent.model_copy(update={"calls": problem.model.calls, "ending": ending})
    parts.setdefault("kinds", ())
    parts["obstacle"] = findings.veto  # that a black box has no proof goes without saying
    parts["text"] = None if options.words is None else options.text
    findings.notes += [
        f"Rows left out: {rows}." for rows in (problem.data.skipped if problem.data else ())
    ]


def _search(
    findings: Findings, context: Context, real: RealRows | None, resume: bool | None
) -> None:
    problem, options, name = findings.problem, findings.options, strategy_name(findings.options)
    chosen = options.strategy
    strategy = partial(sg.run, settings=chosen) if isinstance(chosen, SG) else strategy_named(name)
    calls = None if options.calls is None else max(0, options.calls - problem.model.calls)
    scores = name == "auto" and not options.decisions_only
    oracle = Oracle(problem.model, context.budget, calls, scores=scores)
    tester = Tester(
        oracle,
        problem.relation,
        rows=None if problem.data is None else problem.data.rows,
        seed=context.seed,
        tests=options.tests,
        progress=context.progress,
    )
    with _journaling(oracle, options, resume):
        reserve = Reserve(oracle, options.examples, movable=bool(real and options.words is None))
        tester.on_finds = reserve.for_search
        reserve.for_search(0)
        ending = run_to_end(strategy, tester)
        context.progress(Progress("Preparing the witnesses"))
        findings.notes += tester.notes
        if tester.finds:
            _show(findings, tester, real, reserve)
    if resume and not oracle.reused:
        findings.notes.append("No answers of this model were found, so the search started afresh.")
    if ending == "proved":
        findings.outcomes[Tester] = Outcome(upper=0.0, proof="paths")
    elif tester.sampled >= _LEAST_SAMPLES:
        findings.estimate = Estimate(tester.sampled, tester.sampled_found)
    if tester.tests or not context.budget.cancelled:
        findings.parts["search"] = _spending(findings, tester, ending)


def _show(findings: Findings, tester: Tester, real: RealRows | None, reserve: Reserve) -> None:
    problem, model, notes = findings.problem, findings.problem.model, findings.notes
    describer = model.corpus if isinstance(model, TextModel) else Describer(model.schema)
    reserve.for_moving()
    examples = Examples(tester, describer, problem.data, real)
    examples.choose_examples(reserve.examples)
    if not examples.move_examples():
        notes.append("The budget ended before the examples were as near to real rows as can be.")
    reserve.for_replay()
    failed = examples.replay_examples()
    if failed and model.is_open:
        examples.drop(failed)  # they sat within rounding of the threshold
    elif failed:
        findings.noisy, tried = True, len(examples.replayed)
        # A pair of coin tosses repeats one time in four, so a few that repeat prove nothing.
        steady = set(examples.replayed) - set(failed)
        kept = steady if len(steady) >= max(_LEAST_STEADY, 0.8 * tried) else set()
        examples.drop(set(range(len(tester.finds))) - kept)
        notes.append(
            f"The model is noisy: asked again, it did not repeat {len(failed):,} of {tried:,} "
            f"witnesses. Of the {len(tester.finds):,} found, "
            + ("only those that repeated are listed." if kept else "none counts as evidence.")
        )
    if not examples.replayed:
        notes.append("No witness was replayed, so a noisy model would go unnoticed.")
    findings.witnesses = [*examples.witnesses()]
    findings.parts["kinds"] = examples.kinds(problem.favorable)


def _spending(findings: Findings, tester: Tester, ending: Ending) -> Spending:
    found = Counter(getattr(witness, "source") for witness in findings.witnesses)  # noqa: B009
    return Spending(
        tests=tester.tests,
        found=len(findings.witnesses),
        calls=tester.oracle.calls,
        reused=tester.oracle.reused,
        calls_to_first=tester.finds[0].calls if findings.witnesses else None,
        strategy=strategy_name(findings.options),
        ending=ending,
        sources={
            source: Yield(tests=tests, found=found[source])
            for source, tests in tester.tests_by_source.most_common()
            if tests or found[source]
        },
        counts=dict(tester.counts),
    )


@contextmanager
def _journaling(oracle: Oracle, options: Options, resume: bool | None) -> Iterator[None]:
    """Keep the answers in the user's folder or, if they may be dear, in the cache.

    The file is named for all that the answers are known to depend on. A service can change behind
    its address, so unless `resume` vouches for them, old answers are not used and some of the
    others are asked for again.
    """
    model, sha256 = oracle.model, describe(options.model).sha256
    texts = (
        (model.corpus.texts, model.corpus.codes.tolist()) if isinstance(model, TextModel) else ()
    )
    subject = _digest(model.name, sha256, model.schema.model_dump_json(), model.rule, texts)
    named = sha256 is not None or model.remote
    dear = model.remote or (math.isfinite(oracle.limit) and not model.is_open)
    question = _digest(subject, options.seed, options.protected) if named and dear else ""
    with ExitStack() as stack:
        kept = stack.enter_context(
            open_checkpoint(options.checkpoint, question, bool(resume), oracle.budget)
        )
        if kept.folder is not None:
            try:
                path = kept.folder / f"search-{subject[:32]}.jsonl"
                journal = Journal(path, model, not _is_old(path) if resume is None else resume)
                oracle.journal = stack.enter_context(closing(journal))
                oracle.checks_journal = resume is None
            except InputError:
                if kept.chosen or resume:  # a read-only home must not stop a run that never asked
                    raise
        yield
        kept.lasting = sha256 is None or kept.is_long


def _is_old(path: Path) -> bool:
    return path.exists() and time.time() - path.stat().st_mtime > _SECONDS_FRESH


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
