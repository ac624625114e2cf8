"""What a case shows of each name, from which a subject learns the types that it does not state."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from butfor._core.loading.log import Log
from butfor._core.programs.subject import Mention
from butfor._core.results.case import BEFORE, MISSING, Case
from butfor._core.space.expression import Apply, Constant, Name, Term


def mentions(case: Case, origin: str, log: Log | None) -> dict[str, Mention]:
    facts, compared = defaultdict[str, list[Any]](list), defaultdict[str, list[str]](list)
    varied, read = set[str](), list[str]()
    for question, place in case.asked(origin):
        assume, outcome = question.expressions(place)
        varied.update(question.vary)
        read += question.vary
        for expression in filter(None, (*assume, outcome)):
            read += (name.removeprefix(BEFORE) for name in expression.names)
            for name, text in _comparisons(expression.term):
                compared[name] += [text] * (text not in case.labels.get(name, {}).values())
    given = [case.facts, *(question.facts for question in case.questions)]
    logged = log.examples() if log else []
    for row in (*logged, *given):
        for name, value in row.items():
            facts[name] += [value] * (name not in case.facts or any(row is x for x in given))
    written = defaultdict[str, list[str]](list)  # a cell that looks like a number may be a text
    for row in log.rows if log else ():
        for name, cell in row.items():
            written[name] += [cell] * isinstance(cell, str)
    return {
        name: _mention(facts[name], written[name], compared[name], varied=name in varied)
        for name in (*read, *facts)
    }


def _mention(facts: list[Any], written: list[str], compared: list[str], *, varied: bool) -> Mention:
    known = [fact for fact in facts if fact != MISSING]
    own = [fact for fact in known if isinstance(fact, str)]
    texts = tuple(dict.fromkeys(x for x in (*own, *written, *compared) if x != MISSING))
    others = [fact for fact in known if not isinstance(fact, str)]
    # Numbers beside texts are texts, unless those are only "nan" and the like.
    is_text = any(text.lower().lstrip("+-") not in ("nan", "inf") for text in own)
    if others and not (is_text and written):
        example = max(others, key=lambda fact: isinstance(fact, float))
    else:
        example = max(texts, key=lambda text: len(text.encode())) if own or compared else None
    is_missing = len(known) < len(facts)
    return Mention(example, texts, compared=bool(compared), missing=is_missing, varied=varied)


def _comparisons(term: Term) -> Iterator[tuple[str, str]]:
    match term:
        case Apply(
            "==" | "!=", (Name(name), Constant(str(text))) | (Constant(str(text)), Name(name))
        ):
            yield name.removeprefix(BEFORE), text
        case Apply(_, operands):
            yield from (pair for operand in operands for pair in _comparisons(operand))
