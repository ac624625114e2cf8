"""The state that a real run of Python can change, to be put back after each."""

import random
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeGuard

import numpy as np

from butfor._core.programs.python.pickled import state_of
from butfor._core.programs.python.values import is_users
from butfor._core.programs.python.watch import RANDOM, Doubt
from butfor._core.runtime.script import is_users_module

_MOST_RESTORED = 2**16  # items of an array; a larger one is only checked
_WITHOUT_STATE = ("builtins", "datetime", "decimal", "functools", "logging", "re", "typing")
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def shared_generators() -> tuple[object, ...]:
    """Return the states of the generators that Python and NumPy keep for everyone."""
    legacy: Any = np.random.get_state()  # noqa: NPY002 - the user's code may use it
    return random.getstate(), legacy[1].tobytes(), legacy[2:]


class Snapshot:
    """All that a function can reach of the user's own state, to be put back after each run."""

    def __init__(self, *roots: object) -> None:
        self._steps: list[Callable[[], object]] = []
        self._foreign: list[object] = []  # a library's objects, which cannot be put back
        seen, waiting = dict[int, object](), list(roots)
        while waiting:
            thing = waiting.pop()
            if not isinstance(thing, str | int | float) and id(thing) not in seen:
                seen[id(thing)] = thing
                waiting += self._note(thing)
        self.restore()  # which empties the caches
        self.enums = [x for x in seen.values() if type(x) is type(Enum) and is_users(x)]
        self.files = [x.__code__.co_filename for x in seen.values() if _is_users_function(x)]
        self._generators = [x for x in self._foreign if isinstance(x, _GENERATORS)]
        self._states = [(x, state_of(x)) for x in self._foreign if not isinstance(x, _GENERATORS)]

    def drawn(self) -> object:
        """Return what changes whenever a random number is drawn."""
        return *shared_generators(), *map(state_of, self._generators)

    def doubt(self, drawn: object) -> Doubt | None:
        """Return what runs have left behind that could not be put back."""
        if drawn != self.drawn():
            return RANDOM
        changed = (thing for thing, state in self._states if state_of(thing) != state)
        return next((Doubt(f"a {type(x).__name__} that it changes") for x in changed), None)

    def restore(self) -> None:
        for step in self._steps:
            step()

    def _note(self, thing: Any) -> list[object]:
        """Remember how to put one object back, and return those that it leads to."""
        kind = type(thing)
        found: list[object] = []
        if issubclass(kind, dict):
            self._steps.append(partial(_restore_dict, thing, dict(thing)))
            found += (value for key, value in thing.items() if not str(key).startswith("__"))
        elif issubclass(kind, list | deque | set | bytearray):
            refill = thing.update if issubclass(kind, set) else thing.extend
            self._steps += [thing.clear, partial(refill, list(thing))]
            found += thing
        elif issubclass(kind, tuple | frozenset):
            found += thing
        elif kind is CellType:
            with suppress(ValueError):  # it is still empty
                found.append(thing.cell_contents)
                self._steps.append(partial(setattr, thing, "cell_contents", thing.cell_contents))
        elif kind is MethodType:
            found += [thing.__self__, thing.__func__]
        elif kind is FunctionType:
            found += [*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__]
            found = [*found, vars(thing), thing.__globals__] if is_users(thing) else []
            found.append(vars(thing).get("__wrapped__"))
        elif hasattr(kind, "cache_clear") and is_users(thing.__wrapped__):
            self._steps.append(thing.cache_clear)
            found.append(thing.__wrapped__)
        elif issubclass(kind, ModuleType):
            found += [vars(thing)] * is_users_module(thing)
        elif issubclass(kind, type) and is_users(thing):
            self._steps.append(partial(_restore_class, thing, dict(vars(thing))))
            found += [*thing.__bases__, *(getattr(x, "__func__", x) for x in vars(thing).values())]
        elif kind.__name__ == "SimpleNamespace":
            found.append(vars(thing))
        elif kind is np.ndarray and thing.size <= _MOST_RESTORED and thing.flags.writeable:
            self._steps.append(partial(np.copyto, thing, thing.copy()))
        elif not (is_users(kind) or issubclass(kind, type) or kind.__module__ in _WITHOUT_STATE):
            self._foreign.append(thing)
        if not issubclass(kind, type) and is_users(kind):
            found += [kind, getattr(thing, "__dict__", None)]
            for name in getattr(kind, "__slots__", ()):
                if not name.startswith("__") and hasattr(thing, name):
                    found.append(getattr(thing, name))
                    self._steps.append(partial(object.__setattr__, thing, name, found[-1]))
        return found


def _is_users_function(thing: Any) -> TypeGuard[FunctionType]:
    return type(thing) is FunctionType and is_users(thing)


def _restore_dict(table: dict[Any, Any], saved: dict[Any, Any]) -> None:
    if list(table) != list(saved):
        for key in table.keys() - saved.keys():
            del table[key]
        if list(table) != list(saved):  # one was taken out, so their order needs restoring too
            table.clear()
    for key, value in saved.items():
        if table.get(key, saved) is not value:
            table[key] = value


def _restore_class(kind: type, saved: dict[str, Any]) -> None:
    for name in vars(kind).keys() - saved.keys():
        delattr(kind, name)
    for name, value in saved.items():
        if vars(kind).get(name, saved) is not value:
            setattr(kind, name, value)
