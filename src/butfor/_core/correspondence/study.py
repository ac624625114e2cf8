"""Runs a correspondence study, from the arguments of audit to its result."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.correspondence.calling import Caller
from butfor._core.correspondence.design import Design, Versions, design
from butfor._core.correspondence.figures import Figures
from butfor._core.correspondence.models import open_answerer
from butfor._core.correspondence.options import StudyOptions
from butfor._core.correspondence.reading import choose_reading, wanted, words_of
from butfor._core.errors import InputError, option
from butfor._core.formats.answering import Answer
from butfor._core.formats.prompt import Prompt, read_prompt
from butfor._core.groups.gates import check_shares
from butfor._core.loading.texts import read_texts
from butfor._core.results.evidence import Rate, Witness
from butfor._core.results.fairness import AuditResult
from butfor._core.results.provenance import record
from butfor._core.results.study import Calls, Identity, Reply, Study, Swap
from butfor._core.runtime import checkpoint
from butfor._core.runtime.context import open_context
from butfor._core.runtime.files import validate
from butfor._core.runtime.progress import Progress
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import protected_names
from butfor._core.space.wording import Words, read_words

_CALLS_TO_A_SERVICE, _REQUESTS_AT_ONCE = 20_000, 4
_SWAPS, _WITNESSES = 3, 6
_FOR_TABLES = (
    "schema inputs label tolerance bands where epsilon one_way max_rate max_error_gap baseline "
    "max_worse unknown min_group within weight previous favorable_label template certificate boxes "
    "scheduler"
)


def audit_texts(arguments: Mapping[str, Any]) -> AuditResult:
    provenance = record(arguments)
    if given := [name for name in _FOR_TABLES.split() if arguments[name] is not None]:
        raise InputError(f"An audit of texts takes no {option(given[0])}.")
    options, progress = validate(StudyOptions, provenance.options, "audit"), arguments["progress"]
    check_shares(options.limits)
    progress(Progress("Reading the model and the texts"))
    words = None if arguments["words"] is None else read_words(arguments["words"])
    prompt = None if arguments["prompt"] is None else read_prompt(arguments["prompt"])
    protected = protected_names(options.protected, list(words.lists) if words else ())
    origin, texts = _texts(arguments["data"], options.text, words, protected)
    planned = design(texts, protected, words, options.identities, arguments["seed"])
    if not planned.texts:
        raise InputError(
            f"{origin}: no text has a name or a word to swap. Put {{name}} where the name goes."
        )
    model = open_answerer(arguments["model"], options.text, prompt, arguments["trust"])
    if model.classes:
        wanted(model.classes, options.favorable)  # asked before any call is paid for
    folder = arguments["checkpoint"] or (model.remote and checkpoint.cache_folder())
    caller = Caller(model, Path(folder) if folder else None, arguments["resume"] is not False)
    limit = _CALLS_TO_A_SERVICE if options.calls is None and model.remote else options.calls
    with open_context(seconds=arguments["seconds"], workers=1) as context:
        budget, workers = context.budget, arguments["workers"] or _REQUESTS_AT_ONCE
        answered = caller.run(planned.texts, limit, workers, budget, progress)
    if not answered:
        raise caller.error or InputError(
            "Time ran out before every version of one text was decided."
        )
    answered.sort(key=lambda pair: pair[0].row)
    stale = caller.old and not arguments["resume"]
    study = _study(planned, answered, texts, options, caller, prompt, stale)
    figures = Figures(study, planned.features, options)
    fields = figures.fields(options.limits)
    study = study.model_copy(update=fields.pop("study"))
    groups = {name: figures.names[name] or ["unknown"] for name in planned.features}
    result = AuditResult(
        **fields,
        study=study,
        protected=tuple(planned.features),
        rate=Rate(),
        witnesses=tuple(
            _witnesses(figures, study, [versions for versions, _ in answered], options.text)
        ),
        model=model.name,
        table=origin,
        favorable=study.reading.favorable[0]
        if len(study.reading.favorable) == 1
        else study.reading.favorable,
        threshold=options.threshold,
        tolerance=None,
        where=None,
        domain=Schema(
            features=tuple(
                Feature(name=n, type="category", values=tuple(v)) for n, v in groups.items()
            )
        ),
        filing=options.filing() if options.filed else None,
        notes=(),
        seconds=round(budget.elapsed, 3),
        interrupted=budget.cancelled or caller.error is not None,
        provenance=provenance,
    )
    if caller.error:
        caller.error.result = result
        raise caller.error
    return result


def _texts(
    data: Any, column: str, words: Words | None, protected: Sequence[str]
) -> tuple[str, list[str]]:
    if (data is None) == (not (words and words.templates)):
        raise InputError(
            f"Give either the texts ({option('data')}), or templates in {option('words')}."
        )
    if data is not None:
        return read_texts(data, column)
    assert words is not None
    return "the templates", [text for _, text in words.filled(protected, left_open=True)]


def _study(
    planned: Design,
    answered: Sequence[tuple[Versions, list[Answer]]],
    texts: Sequence[str],
    options: StudyOptions,
    caller: Caller,
    prompt: Prompt | None,
    stale: bool,
) -> Study:
    answers = [answer for _, own in answered for answer in own]
    said = Counter((answer.text, answer.refused) for answer in answers)
    places = {key: place for place, key in enumerate(said)}
    replies = {Reply(text=text, refused=refused): n for (text, refused), n in said.items()}
    # Which probability is the score is known only once the replies are read.
    scores = [
        0.0 if a.score is None else a.score for a in answers if a.score is not None or a.chances
    ]
    reading = choose_reading(
        replies, scores, caller.model.classes, options.favorable, options.threshold
    )
    keys = {words_of(name): name in reading.favorable for name in reading.classes}
    calls = [
        Calls(
            row=versions.row,
            identities=tuple(versions.identities),
            replies=tuple(places[answer.text, answer.refused] for answer in own),
            scores=tuple(_score(answer, keys) for answer in own) if scores else (),
        )
        for versions, own in answered
    ]
    swaps = [
        Swap(row=v.row, given=texts[v.row - 1], sent=v.write(v.identities[0]))
        for v, _ in answered[:_SWAPS]
    ]
    return Study(
        findings=(), flips=(), repeats=None, unread=(), nameless=0,
        reading=reading,
        unswapped=tuple(planned.unswapped),
        left_alone=planned.left_alone,
        unreached=len(planned.texts) - len(answered),
        paid=caller.paid,
        cached=caller.cached,
        stale=stale,
        prompt=prompt and "\n\n".join(filter(None, (prompt.system, prompt.user))),
        swaps=tuple(swaps),
        identities=tuple(planned.identities.values()),
        replies=tuple(replies),
        calls=tuple(calls),
    )  # fmt: skip


def _score(answer: Answer, keys: Mapping[str, bool]) -> float | None:
    """Return the score, or the favorable share of the chances of classes or their first tokens."""
    masses = [0.0, 0.0]
    for token, chance in answer.chances.items():
        said = words_of(token)
        sides = (
            {keys[said]}
            if said in keys
            else {s for key, s in keys.items() if said and key.startswith(said)}
        )
        if len(sides) == 1:
            masses[sides.pop()] += chance
    return masses[1] / sum(masses) if sum(masses) else answer.score


def _witnesses(
    figures: Figures, study: Study, versions: Sequence[Versions], column: str
) -> Iterator[Witness]:
    """Yield the texts that show the surest finding best. Without one, a flip is no evidence."""
    if not study.findings:
        return
    features, values = study.findings[0].features, [i.values for i in study.identities]
    keys = np.array([str([own.get(name) for name in features]) for own in values])
    low, best = study.findings[0].low, []
    for place, calls in enumerate(study.calls):
        favored = figures.favored[figures.texts.searchsorted(place) :][: len(calls.identities) - 1]
        groups = keys[list(calls.identities[:-1])]
        known = ~np.isnan(favored)
        rates = {key: favored[known & (groups == key)].mean() for key in sorted(set(groups[known]))}
        if rates and (gap := max(rates.values()) - min(rates.values())):
            refused = np.flatnonzero((groups == min(rates, key=rates.__getitem__)) & (favored == 0))
            chosen = np.flatnonzero((groups == max(rates, key=rates.__getitem__)) & (favored == 1))
            people = [study.identities[identity] for identity in calls.identities]
            _, a, b = min((_unlike(people[a], people[b]), a, b) for a in refused for b in chosen)
            worse = ", ".join(values[calls.identities[a]].get(name, "") for name in features)
            best.append((low not in (None, worse), -gap, place, a, b))
    for *_, place, a, b in sorted(best)[:_WITNESSES]:
        calls, pair = study.calls[place], []
        for at in (a, b):
            identity = calls.identities[at]
            pair.append({column: versions[place].write(identity), **values[identity]})
        said = [decision_of(study, calls, at) for at in (int(a), int(b))]
        yield Witness(a=pair[0], b=pair[1], decision_a=said[0], decision_b=said[1], row=calls.row)


def _unlike(one: Identity, other: Identity) -> tuple[int, bool]:
    return len(one.values.items() - other.values.items()), one.family != other.family


def decision_of(study: Study, calls: Calls, at: int) -> str | float:
    """Return the reply to one call or, if the model gave none, its score."""
    return study.replies[calls.replies[at]].text or (calls.scores and calls.scores[at]) or 0.0
