"""Objects as bytes, by which to copy them and to see a change."""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from re import Match
from types import FunctionType, ModuleType
from typing import Any


class Pickled(pickle.Pickler):
    """Code stays as it is, and is not copied."""

    def __init__(self, thing: object, meet: Callable[[object], None] = lambda _: None) -> None:
        super().__init__(file := io.BytesIO())
        self.fast = True  # so that the bytes do not depend on which equal objects are one
        self._kept, self._meet = dict[object, object](), meet
        self.dump(thing)
        self.content, self._meet = file.getvalue(), lambda _: None

    def persistent_id(self, part: object) -> object:
        self._meet(part)
        if not isinstance(part, FunctionType | type | ModuleType | Enum | Match):
            return None
        key = (part.string, part.re, part.regs) if isinstance(part, Match) else id(part)
        self._kept[key] = part
        return key

    def copy(self) -> Any:
        return _Reader(self.content, self._kept).load()


class _Reader(pickle.Unpickler):
    def __init__(self, content: bytes, kept: dict[object, object]) -> None:
        super().__init__(io.BytesIO(content))
        self._kept = kept

    def persistent_load(self, key: object) -> object:
        return self._kept[key]


def state_of(thing: object) -> int | None:
    with suppress(Exception):  # a lock or a connection, whose use shows in other ways
        return hash(Pickled(thing).content)
    return None
