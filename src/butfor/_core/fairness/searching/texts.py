"""A model of text, posed as any other: an individual is a text, and its variants swap words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.fairness.searching.describing import Describer
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model, Prediction
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.loading.problem import Problem
from butfor._core.loading.texts import load_reader, read_texts
from butfor._core.results.evidence import Individual
from butfor._core.runtime.files import validate
from butfor._core.space.dataset import Dataset, Skipped
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Feature, Floats, Indices, Rows, Schema
from butfor._core.space.tables import TableSource
from butfor._core.space.variants import Variants, protected_names
from butfor._core.space.wording import Swapper, Words, WordsSource, check_count, read_words

MAX_CHARACTERS = 2**28  # of all variants of all texts


def load_decider(
    model: object,
    texts: Sequence[str],
    column: str,
    *,
    threshold: float | None,
    tolerance: float | None,
    trust: bool,
) -> OpaqueModel:
    """Load a model of text for which "Yes", "yes" and "Yes." are one decision."""
    reader = load_reader(
        model, texts, column, threshold=threshold, tolerance=tolerance, trust=trust
    )
    if reader.own_rule and isinstance(reader.rule, Tolerance):
        raise InputError(
            f"{reader.name}: gives a score. Give {option('threshold')} or {option('tolerance')}."
        )
    spellings: dict[str, str] = {}

    def plain(reply: object) -> object:
        if not isinstance(reply, str) or not (word := reply.strip(" \t\r\n.!*\"'")):
            return reply
        return spellings.setdefault(word.casefold(), word)

    def decide(given: object) -> object:
        replies = np.asarray(reader.function(given))
        return np.vectorize(plain, [object])(replies) if replies.dtype.kind in "OU" else replies

    return reader if reader.named_classes else replace(reader, function=decide)


@dataclass(frozen=True, eq=False)
class Corpus(Describer):
    """A row is the number of a text, then the group of each protected list."""

    texts: Sequence[str]
    codes: Indices  # (texts, groups of the first list, ...) -> place in `texts`
    originals: Sequence[str]
    kinds: Sequence[str]

    def places(self, rows: Rows) -> Indices:
        return np.asarray(self.codes[tuple(rows.astype(np.intp).T)])

    def individuals(self, rows: Rows) -> list[Individual]:
        return self._with_texts(rows, [self.texts[place] for place in self.places(rows)])

    def recorded(self, real: Rows, places: Indices) -> list[Individual]:
        return self._with_texts(real[places], [self.originals[place] for place in places])

    def labels(self, rows: Rows) -> list[str]:
        return [self.kinds[int(number)] for number in rows[:, 0]]

    def _with_texts(self, rows: Rows, texts: Sequence[str]) -> list[Individual]:
        column, plain = self.schema.names[0], super().individuals(rows)
        return [person | {column: text} for person, text in zip(plain, texts, strict=True)]


@dataclass(frozen=True, eq=False, kw_only=True)
class TextModel(Model):
    reader: OpaqueModel
    corpus: Corpus

    def predict(self, rows: Rows) -> Prediction:
        return self._ask(rows, with_scores=True)

    def decide(self, rows: Rows) -> Floats:
        return self._ask(rows, with_scores=False).outcomes

    def _ask(self, rows: Rows, with_scores: bool) -> Prediction:
        """Variants that differ only in a list that the text does not use are one text."""
        _, firsts, back = np.unique(
            self.corpus.places(rows), return_index=True, return_inverse=True
        )
        order = np.argsort(firsts)  # as given, so that a replay's shuffle reaches the model
        codes = self.corpus.places(rows[firsts[order]])[:, None].astype(np.float64)
        back = np.argsort(order)[back]
        if with_scores:
            answer = self.reader.predict(codes)
        else:
            answer = Prediction(self.reader.decide(codes), None)
        return Prediction(
            answer.outcomes[back], None if answer.scores is None else answer.scores[back]
        )


def load_texts(
    model: object,
    *,
    protected: str | Sequence[str],
    words: WordsSource,
    data: TableSource | None,
    column: str,
    threshold: float | None,
    tolerance: float | None,
    trust: bool,
) -> Problem:
    listed = read_words(words)
    names = _protected_lists(listed, protected)
    if (data is None) == (not listed.templates):
        raise InputError(
            f"Give either templates in the file of words, or a table of texts ({option('data')})."
        )
    swapper = Swapper(listed, names)
    origin, sources = _sources(listed, names, data, column)
    lists = [
        Feature(name=name, type="category", values=tuple(listed.lists[name])) for name in names
    ]
    combinations = Variants.of(Schema(features=tuple(lists)), names).combinations
    usable = [
        (number, *source) for number, source in enumerate(sources, 1) if swapper.found(source[1])
    ]
    if not usable:
        raise InputError(f"{origin}: no text has a word of {abridge(names)}.")
    check_count(len(usable) * len(combinations))
    if sum(len(text) for *_, text in usable) * len(combinations) > MAX_CHARACTERS:
        raise InputError(f"{origin}: the variants would be over {MAX_CHARACTERS:,} characters.")

    groups = combinations.astype(int).tolist()
    people: dict[tuple[str, ...], tuple[int, str | None, str]] = {}
    for source in usable:
        people.setdefault(swapper.variants(source[2], groups), source)
    places = {text: 0 for variants in people for text in variants}
    places = {text: place for place, text in enumerate(places)}
    codes = np.array([[places[text] for text in variants] for variants in people])
    numbered = Feature(name=column, type="integer", min=0, max=len(people) - 1)
    schema = validate(Schema, {"features": (numbered, *lists)}, origin)
    corpus = Corpus(
        schema,
        list(places),
        codes.reshape(len(people), *(len(feature.values) for feature in lists)),
        [text for *_, text in people.values()],
        [_kind(template, swapper.found(text)) for _, template, text in people.values()],
    )
    reader = load_decider(
        model, corpus.texts, column, threshold=threshold, tolerance=tolerance, trust=trust
    )
    table = None
    if data is not None:
        own = [texts.index(text) if text in texts else 0 for texts, (*_, text) in people.items()]
        rows = np.column_stack([np.arange(len(people)), combinations[own]])
        numbers = np.array([number for number, *_ in people.values()])
        table = Dataset(origin, rows, numbers, None, _skipped(len(sources), usable))
    posed = TextModel(
        name=reader.name,
        schema=schema,
        rule=reader.rule,
        named_classes=reader.named_classes,
        remote=reader.remote,
        log=reader.log,
        own_rule=reader.own_rule,
        reader=reader,
        corpus=corpus,
    )
    return Problem(
        model=posed,
        relation=Relation(Variants.of(schema, names)),
        data=table,
        inferred=False,
        stated_favorable=None,
        notes=(),
    )


def _protected_lists(words: Words, protected: str | Sequence[str]) -> list[str]:
    names = protected_names(protected, list(words.lists))
    for name in names:
        if name not in words.lists:
            raise InputError(f"There is no list {name!r} to protect. {suggest(name, words.lists)}")
        if len(words.lists[name]) < 2:
            raise InputError(f"List {name!r} needs two words or groups, to swap one for the other.")
    return names


def _sources(
    words: Words, protected: Sequence[str], data: TableSource | None, column: str
) -> tuple[str, list[tuple[str | None, str]]]:
    """Return where the texts come from, and each with its template."""
    if data is None:
        return "the templates", list(words.filled(protected))
    origin, texts = read_texts(data, column)
    return origin, [(None, text) for text in texts]


def _kind(template: str | None, found: Sequence[str]) -> str:
    if template is not None:
        return f"from the template {template!r}"
    return f"has {abridge(sorted({word.casefold() for word in found}), 4)}"


def _skipped(count: int, usable: Sequence[tuple[int, str | None, str]]) -> tuple[Skipped, ...]:
    without = set(range(1, count + 1)) - {number for number, *_ in usable}
    return (Skipped("there is no word to swap", len(without), min(without)),) if without else ()
