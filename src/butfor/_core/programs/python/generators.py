"""Iterators whose items are worked out at once, which is the same while nothing else changes."""

from collections.abc import Callable, Iterator, Sequence
from operator import is_

from butfor._core.errors import UnsupportedError
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    Choice,
    Fields,
    Guarded,
    Items,
    Known,
    Lazy,
    Value,
)
from butfor._core.programs.subject import Cause, Stop
from butfor._core.smt.terms import TRUE

_INTERLEAVED = "a generator whose state changes while it is read cannot be followed"


def generated(
    flow: Flow, reads: Callable[[], Sequence[Value]], run: Callable[[Callable[[Value], None]], None]
) -> Lazy:
    """`run` calls its argument with each item. `reads` returns all the state that it can reach.

    It must change none of that, and no reader may while items are left. A run that it stops is
    stopped only when a reader gets that far.
    """
    born, before, changes = flow.here, _contents(reads()), flow.changes
    events: list[Stop | Guarded] = []
    handed: list[tuple[Value, list[object]]] = []

    def hand(item: Value) -> None:
        events.append((flow.since(born), item))
        if len(contents := _contents([item])) > 1 and any(
            isinstance(x, Items | Fields) for x in contents
        ):
            handed.append((item, contents))

    def check() -> None:
        pairs = [(_contents(reads()), before), *((_contents([x]), then) for x, then in handed)]
        if flow.changes != changes or not all(_is_same(*pair) for pair in pairs):
            raise UnsupportedError(_INTERLEAVED)

    stops, flow.stops = flow.stops, events  # type: ignore[assignment]
    try:
        with flow.catching(None), flow.exploration.tentatively():
            flow.under(TRUE, lambda: run(hand))
    finally:
        flow.stops = stops
    check()

    def rest() -> Iterator[Guarded]:
        for event in events:
            check()
            if isinstance(event, Stop):
                cause = Cause.LIMIT if flow.catcher and event.cause is Cause.CRASH else event.cause
                place, flow.place = flow.place, event.place
                flow.stop(cause, event.reason, event.condition)
                flow.place = place
            else:
                yield event
        check()

    return op.iterator(flow, Lazy(list, rest))


def _is_same(now: list[object], then: list[object]) -> bool:
    return len(now) == len(then) and all(map(is_, now, then))


def _contents(roots: Sequence[Value]) -> list[object]:
    found: list[object] = []
    waiting, seen = list(roots), set[int]()
    while waiting:
        found.append(value := waiting.pop())
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Known) or (isinstance(value, Lazy) and value.table is None):
            raise UnsupportedError(
                "a generator that reads an iterator or a closure is not followed"
            )
        if isinstance(value, Items | Choice):
            waiting += value.entries if isinstance(value, Items) else value.options
        elif isinstance(value, Fields):
            waiting += value.entries.values()
        elif isinstance(value, Lazy | tuple):
            waiting += value if isinstance(value, tuple) else [value.table]
    return found
