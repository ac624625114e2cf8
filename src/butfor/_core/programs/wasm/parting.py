"""Which states stay apart, where merging them would cost more than it saves.

A merged pointer makes every later read a choice, and loses which values went together: a walk down
a tree, or to the end of a vector, would never stop. So states stay apart by the heap pointers that
they hold, and by any value that a loop or a recursion has been seen to steer by. None of this
bears on what is computed, only on how fast.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from butfor._core.programs.wasm.operators import Word, lowered
from butfor._core.programs.wasm.state import State
from butfor._core.smt.terms import Term

MAX_APART = 2**15  # states that one loop keeps apart
MAX_HEAPS = 128  # past this many different ones at one place, they merge after all

_MAX_CHOICES = 256


def split(state: State, word: Word) -> Iterator[tuple[State, Word]]:
    """Yield a state for each constant that a word picks from."""
    if isinstance(word, Term):
        word = lowered(state.simplified(word))
    if isinstance(word, Term) and 1 < word.choices <= _MAX_CHOICES:
        test, then, otherwise = word.operands
        state.paths = max(1, state.paths // 2)  # this undoes the merge that made the pick
        yield from split(state.fork(test), then)
        yield from split(state, otherwise)
    else:
        yield state, word


def picking_test(word: Word) -> Term | None:
    return word.operands[0] if isinstance(word, Term) and word.choices > 1 else None


def by_heap(states: list[State], pointer_size: int) -> list[list[State]]:
    """Group states that hold the same pointers to allocated memory in the same cells."""
    if len(states) == 1 or all(state.memory.size == len(state.memory.image) for state in states):
        return [states]
    groups: defaultdict[Hashable, list[State]] = defaultdict(list)
    for state in states:
        memory = state.memory
        cells = (
            *memory.stack.items(),
            *memory.heap.items(),
            *enumerate((pointer_size, w) for w in state.stack),
        )
        pointers = (
            (at, word)
            for at, (size, word) in cells
            if size == pointer_size
            and isinstance(word, int)
            and len(memory.image) <= word < memory.size
        )
        groups[frozenset(pointers)].append(state)
    return list(groups.values()) if len(groups) <= MAX_HEAPS else [states]


@dataclass
class Steering:
    """The stack cells by which one loop steers, learned as it runs."""

    cells: set[int] = field(default_factory=set)
    _picks: dict[Term, set[int]] = field(default_factory=dict)  # the cells that each test picks

    def groups(self, arrived: list[State], used: set[Term]) -> list[list[State]]:
        """Part the states at the loop's end. `used` has the tests that have picked an address."""
        for test in self._picks.keys() & used:
            self.cells |= self._picks[test]
        groups: defaultdict[Hashable, list[State]] = defaultdict(list)
        for state in arrived:
            parts = [state]
            for address in self.cells if len(groups) < MAX_APART else ():
                parts = [part for whole in parts for part in _split_cell(whole, address)]
            for part in parts:
                words = (part.memory.stack.get(at, (0, 0))[1] for at in self.cells)
                groups[tuple(word if isinstance(word, int) else None for word in words)].append(
                    part
                )
        return list(groups.values())

    def watch(self, states: Sequence[State]) -> None:
        """Note the picks with which the next turn starts."""
        self._picks = {}
        for state in states:
            for address, (_, word) in state.memory.stack.items():
                if test := picking_test(word):
                    self._picks.setdefault(test, set()).add(address)


def _split_cell(state: State, address: int) -> Iterator[State]:
    size, word = state.memory.stack.get(address, (0, 0))
    for part, value in split(state, word):
        if size:
            part.memory.store(address, size, value)
        yield part
