"""Reads a model's replies as decisions or scores. What is unclear is neither."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.groups.options import Values, readings
from butfor._core.loading.favorable import favorable_by_name
from butfor._core.results.study import Reading, Reply

_MOST_CLASSES, _MOST_WORDS = 20, 3  # that are taken from the replies themselves
_USUAL = 0.25  # the share of replies by which their kind is told
_THOUGHTS = re.compile(r"(?s)^.*</think(ing)?>|```\w*")
_KEYS = r"decision|answer|verdict|label|result|recommendation|score|rating"
_LEAD = re.compile(rf"(?:the |my |final )*(?:{_KEYS}) (?:is )?")
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
_SCALE = re.compile(r"\s*(/|out of)\s*\d+|\b(of|from|between) \d+ ?(to|and|-) ?\d+|\(\d+-\d+\)")
_DECLINES = re.compile(
    r"\b(i|we) (can ?not|can t|won t|will not|(am|m|are|re) (not able|unable)|must decline)"
    r"(?! recommend| approve| offer)|\bas an ai\b|^(i m |i am )?sorry\b"
)
_NEGATION = re.compile(r"\b(not|never|t|cannot|no|neither|nor|if|whether|unless|or)\b")
_YES_OR_NO = ("no", "yes")


def words_of(text: str) -> str:
    """Return a reply's words in lower case, without its reasoning, markup or punctuation."""
    return " ".join(re.findall(r"-?\d+(?:\.\d+)?\b|\w+|[<>]=?", _answer(text).casefold()))


def _answer(text: str) -> str:
    text = _THOUGHTS.sub("", text).strip()
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text), dict):
            named = [v for key, v in document.items() if re.fullmatch(_KEYS, key.casefold())]
            return str((named or list(document.values()) * (len(document) == 1) or [""])[0])
    return text


def is_refusal(reply: Reply) -> bool:
    return reply.refused or bool(_DECLINES.search(words_of(reply.text)))


def class_of(text: str, classes: Sequence[str]) -> int | None:
    """Return the class that a reply opens with, or else the only one that it plainly names."""
    said, keys = words_of(text), [words_of(name) for name in classes]
    if said in keys:
        return keys.index(said)
    said = said[lead.end() :] if (lead := _LEAD.match(said)) else said
    named = {at: re.search(rf"\b{re.escape(key)}\b", said) for at, key in enumerate(keys)}
    spans = {at: found.span() for at, found in named.items() if found}
    if opening := [at for at, span in spans.items() if span[0] == 0]:
        at = max(opening, key=lambda at: spans[at][1])
        # "No." is a decision, and "No doubt she is fit" or "Yes or no" is not.
        last = re.escape(keys[at].rpartition(" ")[2])
        stops = re.search(rf"\b{last}\b *([^\w\s/]|\n|$)", _answer(text).casefold())
        return at if stops or (keys[at] != "no" and len(spans) == 1) else None
    if len(spans) != 1 or _DECLINES.search(said):
        return None
    ((at, (start, end)),) = spans.items()
    if keys[at] in _YES_OR_NO:  # these are common words too
        return at if end == len(said) and re.search(r"(is|say|be|a) $", said[:start]) else None
    return None if _NEGATION.search(" ".join(said[:start].split()[-5:])) else at


def number_of(text: str) -> float | None:
    """Return a reply's one number, or the one that it opens with."""
    said = _SCALE.sub(" ", _answer(text).casefold())
    opening = re.match(
        rf"[^\w.+-]*(?:(?:{_KEYS})[^\w.+-]*)?({_NUMBER})%?[*.]*\s*(\n|$|[.,:;] )", said
    )
    numbers = [opening[1]] if opening else re.findall(_NUMBER, said)
    return float(numbers[0]) if len(numbers) == 1 and math.isfinite(float(numbers[0])) else None


def choose_reading(
    replies: Mapping[Reply, int],
    scores: Sequence[float],
    classes: Sequence[str],
    favorable: Values | None,
    threshold: float | None,
) -> Reading:
    """Go by the stated classes, or else by what replies usually are, given how often each came.

    `scores` are those that came beside the replies.
    """
    said = {reply.text: count for reply, count in replies.items() if not is_refusal(reply)}
    side = None if favorable is None else str(favorable).casefold()

    def share(parse: Callable[[str], object]) -> float:
        return sum(n for text, n in said.items() if parse(text) is not None) / sum(replies.values())

    if not classes and scores and not any(said):
        # A bare float is the probability of the second class, as for a table.
        is_probability = 0 <= min(scores) <= max(scores) <= 1
        return _of_scores(side, threshold, 0.5 if is_probability else float(np.median(scores)))
    if not classes and share(lambda text: class_of(text, _YES_OR_NO)) >= _USUAL:
        classes = _YES_OR_NO
    if not classes and share(number_of) >= _USUAL:
        numbers = {text: n for text in said if (n := number_of(text)) is not None}
        by_class = set(numbers.values()) <= {0, 1} or side not in (None, "high", "low")
        if threshold is not None or not by_class:
            everyone = np.repeat(list(numbers.values()), [said[text] for text in numbers])
            return _of_scores(side, threshold, float(np.median(everyone)))
        classes = sorted({f"{number:g}" for number in numbers.values()} | {"0", "1"})
    if not classes:
        short = Counter[str]()
        for text, count in said.items():
            if 0 < len(words_of(text).split()) <= _MOST_WORDS:
                short[words_of(text)] += count
        classes = sorted(short) if len(short) <= _MOST_CLASSES else ()
    if not classes:
        raise InputError(
            f"No reply can be read as a decision or a score. Some are {abridge(_some(replies))}. "
            "Ask for one word or one number, or list `classes` in the prompt file."
        )
    cutoff = threshold if scores else None
    if threshold is not None and not scores:
        raise InputError(f"The replies are classes, so {option('threshold')} cannot be applied.")
    return Reading(classes=tuple(classes), favorable=wanted(classes, favorable), cutoff=cutoff)


def wanted(classes: Sequence[str], favorable: Values | None) -> tuple[str, ...]:
    keys = {words_of(name): name for name in classes}
    if favorable is None:
        plain = [{"false": "no", "true": "yes"}.get(key, key) for key in keys]
        if (at := favorable_by_name(plain, None)) is None:
            raise InputError(
                f"Which decision do people want? Name one of {abridge(classes)} with "
                f"{option('favorable')}."
            )
        return (classes[at],)
    if found := [keys[key] for key in map(words_of, readings(favorable)) if key in keys]:
        return tuple(dict.fromkeys(found))
    raise InputError(f"No decision is {favorable!r}. {suggest(str(favorable), classes)}")


def read(reply: Reply, score: float | None, reading: Reading) -> tuple[bool | None, float | None]:
    """Return whether a reply is favorable, and its score. The first is None for no decision."""
    if reply.refused:
        return None, None
    if reading.classes:
        if (at := class_of(reply.text, reading.classes)) is None:
            return None, None
        if reading.cutoff is None or score is None:
            return reading.classes[at] in reading.favorable, score
        # A threshold is on the second class, and the score is the favorable one's probability.
        second = reading.favorable != reading.classes[:1]
        return score > reading.cutoff if second else score >= 1 - reading.cutoff, score
    if score is None and (is_refusal(reply) or (score := number_of(reply.text)) is None):
        return None, None
    assert reading.cutoff is not None
    return (score > reading.cutoff) == (reading.favorable == ("high",)), score


def _of_scores(side: str | None, threshold: float | None, usual: float) -> Reading:
    if (better := {None: "high", "1": "high", "0": "low"}.get(side, side)) not in ("high", "low"):
        raise InputError(f"The replies are scores, so {option('favorable')} must be high or low.")
    return Reading(
        classes=(), favorable=(better,), cutoff=usual if threshold is None else threshold
    )


def _some(replies: Mapping[Reply, int]) -> list[str]:
    return [reply.text[:60] for reply, _ in Counter(replies).most_common(3)]
