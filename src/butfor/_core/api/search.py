"""The search: find as many different witnesses as a budget allows, by only calling the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from butfor._core.errors import InputError
from butfor._core.fairness.evidence import Rate
from butfor._core.fairness.searching.describing import Describer
from butfor._core.fairness.searching.result import Effort, FoundWitness, SearchResult, Yield
from butfor._core.fairness.searching.resuming import journaling
from butfor._core.fairness.searching.showing import Reserve, show
from butfor._core.fairness.searching.texts import is_remote, load_texts
from butfor._core.graph.model import GraphModel
from butfor._core.loading.subject import Subject, load
from butfor._core.loading.vetting import confirm_for_proof
from butfor._core.results.provenance import record
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.search import sg
from butfor._core.search.answers import Answers
from butfor._core.search.estimate import Estimate
from butfor._core.search.nearest import RealRows
from butfor._core.search.sg.settings import SG
from butfor._core.search.strategies import Ending, run_to_end, strategy_named
from butfor._core.search.tester import Tester
from butfor._core.space.schema import Value
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource
from butfor._core.space.wording import WordsSource

__all__ = ["SG", "SearchResult", "search"]

_CALLS, _TESTS_OF_SG, _SECONDS_OF_A_SOLVER = 20_000, 1_000, 60.0
_LEAST_SAMPLES = 30  # for an estimate worth giving
_CALLS_TO_COMPARE = 2 * 4_096  # what `compare_with_library` sends, or 16 for each variant


def search(
    model: object,
    *,
    protected: str | Sequence[str],
    data: TableSource | None = None,
    schema: SchemaSource | None = None,
    label: str | None = None,
    favorable: Value | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    where: str | None = None,
    words: WordsSource | None = None,
    text: str = "text",
    strategy: str | SG = "auto",
    tests: int | None = None,
    calls: int | None = None,
    seconds: float | None = None,
    decisions_only: bool = False,
    examples: int = 12,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    seed: int = 0,
    workers: int | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> SearchResult:
    """Search for individuals whose decision changes with `protected` alone.

    The search ends with the first of its budgets: `tests` (individuals), `calls` (rows sent to the
    model, for whatever purpose) or `seconds`. With none, it makes 20,000 calls. `examples` of the
    witnesses are moved toward real rows and replayed. With `resume`, answers that an earlier run
    kept in the folder `checkpoint`, or in the cache, are not paid for again. For a model of text,
    `words` holds the lists to swap, with templates or for the column `text` of `data`.
    Bad input raises `InputError`.
    """
    provenance = record(locals())
    for name, count in {"tests": tests, "calls": calls, "examples": examples, "seed": seed}.items():
        if count is not None and not (count >= 0 and count % 1 == 0):
            raise InputError(f"{name} must be a whole number, zero or more, not {count}.")
    name = "sg" if isinstance(strategy, SG) else strategy
    run = partial(sg.run, settings=strategy) if isinstance(strategy, SG) else strategy_named(name)
    progress(Progress("Reading the model and the table"))
    rule: dict[str, Any] = {"threshold": threshold, "tolerance": tolerance}
    describer: Describer
    if words is None:
        subject = load(
            model, protected=protected, data=data, schema=schema, label=label, where=where,
            favorable=favorable, trust=trust, calls=calls, **rule,
        )  # fmt: skip
        describer = Describer(subject.model.schema)
    elif schema is not None or where is not None:
        raise InputError("A model of text (--words) takes neither --schema nor --where.")
    else:
        subject, describer = load_texts(
            model, protected=protected, words=words, data=data, column=text, trust=trust, **rule
        )
        subject = replace(subject, stated_favorable=favorable)
    if tests is None and calls is None and seconds is None:
        tests, calls, seconds = _default_budgets(name, subject)

    real = _prepare(subject, progress)
    scores = name == "auto" and not decisions_only
    spent = subject.model.calls  # on learning how it reads the table's cells
    answers = Answers(subject.model, Budget(seconds), calls, scores=scores, spent=spent)
    rows = None if subject.data is None else subject.data.rows
    tester = Tester(answers, subject.variants, rows=rows, seed=seed, tests=tests, progress=progress)
    with (
        interruptible(answers.budget),
        threadpool_limits(workers),
        journaling(answers, provenance, checkpoint, resume),
    ):
        reserve = Reserve(answers, examples, movable=real is not None and words is None)
        tester.on_finds = reserve.for_search
        reserve.for_search(0)
        ending: Ending = "proved" if _unread(subject) else run_to_end(run, tester)
        progress(Progress("Preparing the witnesses"))
        shown = show(tester, describer, subject, real, reserve)
        doubt = _doubt(subject, tester) if ending == "proved" and not _unread(subject) else None
    if resume and not answers.reused:
        tester.notes.append("No answers of this model were found, so the search started afresh.")
    fair = ending == "proved" and doubt is None
    return SearchResult(
        verdict="unfair" if shown.witnesses else "fair" if fair else "unknown",
        protected=subject.variants.names,
        rate=Rate(upper=0, estimate=0) if fair else Rate() if shown.noisy else _rate(tester),
        search=_effort(tester, name, "finished" if doubt else ending, shown.witnesses),
        kinds=shown.kinds,
        witnesses=shown.witnesses,
        noisy=shown.noisy,
        model=subject.model.name,
        table=None if subject.data is None else subject.data.origin,
        text=None if words is None else text,
        where=where,
        domain=subject.model.schema,
        provenance=provenance,
        notes=(*_assumptions(subject), *tester.notes, *shown.notes, *filter(None, [doubt])),
        seconds=round(answers.budget.elapsed, 3),
        **rule,
    )


def _default_budgets(
    strategy: str, subject: Subject
) -> tuple[int | None, int | None, float | None]:
    if strategy in ("concolic", "dual"):
        return None, None, _SECONDS_OF_A_SOLVER
    # SG's 1,000 tests are five million calls, which nobody should pay for unasked.
    if strategy == "sg" and not is_remote(subject.model):
        return _TESTS_OF_SG, None, None
    return None, _CALLS, None


def _prepare(subject: Subject, progress: OnProgress) -> RealRows | None:
    """Do what is start-up, before the clock runs: import the model's library, load a kernel."""
    if isinstance(subject.model, GraphModel):
        _ = subject.model.library
    if subject.data is None:
        return None
    progress(Progress("Indexing the table"))
    real = RealRows(subject.variants, subject.data.rows)
    real.compile()
    return real


def _unread(subject: Subject) -> bool:
    """Tell whether all variants are one and the same input to the model, which proves it fair."""
    features = subject.model.schema.features
    read = any(features[index].input for index in subject.variants.changed)
    return not (read or subject.model.unconfirmed)


def _doubt(subject: Subject, tester: Tester) -> str | None:
    """Say why a strategy's proof, which is about the graph, may not hold for the model itself."""
    compared = isinstance(subject.model, GraphModel) and subject.model.library
    if compared and tester.answers.left < max(_CALLS_TO_COMPARE, 16 * len(subject.variants)):
        return "There is a proof, but too few calls were left to check it against the library."
    fault = confirm_for_proof(subject, tester.answers.budget, tester.seed)
    return fault and f"Nothing is proved, because {fault}."


def _rate(tester: Tester) -> Rate:
    if tester.sampled < _LEAST_SAMPLES:
        return Rate()
    sample = Estimate(tester.sampled, tester.sampled_found)
    return Rate(estimate=sample.share, interval=sample.interval, samples=sample.samples)


def _effort(
    tester: Tester, strategy: str, ending: Ending, witnesses: Sequence[FoundWitness]
) -> Effort:
    found = Counter(witness.source for witness in witnesses)
    return Effort(
        tests=tester.tests,
        found=len(witnesses),
        calls=tester.answers.calls,
        reused=tester.answers.reused,
        calls_to_first=tester.finds[0].calls if witnesses else None,
        strategy=strategy,
        ending=ending,
        sources={
            source: Yield(tests=tests, found=found[source])
            for source, tests in tester.tests_by_source.most_common()
            if tests or found[source]
        },
        counts=dict(tester.counts),
    )


def _assumptions(subject: Subject) -> list[str]:
    notes = [*subject.notes]
    notes += [f"Rows left out: {each}." for each in (subject.data.skipped if subject.data else ())]
    if _unread(subject):
        notes.append(
            "The model is not given the protected features, so it was not called. It may still "
            "treat groups differently through other features: butfor audit measures that."
        )
    elif not subject.variants.complete:
        notes.append(
            "A protected feature has too many values to try them all, so a grid was tried."
        )
    return notes
