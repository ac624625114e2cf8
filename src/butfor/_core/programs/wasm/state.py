"""One state of a symbolic run, which stands for many paths, and how states fork and merge."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from butfor._core.programs.wasm.memory import Memory, pick
from butfor._core.programs.wasm.operators import Word
from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import signed
from butfor._core.smt.terms import FALSE, TRUE, Interval, Term


@dataclass(frozen=True, eq=False)
class Path:
    """The last test that led to a state, after those of `parent`.

    `share` starts at 1, halves at a fork and adds up at a merge. A merge that gets back all of an
    ancestor's share holds every run that passed there, so it needs no test beyond the ancestor's.
    """

    parent: "Path | None" = None
    test: Term = TRUE
    share: Fraction = Fraction(1)
    depth: int = 0

    def then(self, test: Term, share: Fraction) -> "Path":
        return Path(self, test, share, self.depth + 1)

    @cached_property
    def condition(self) -> Term:
        unknown, path = [], self.parent
        while path and "condition" not in vars(path):  # oldest first, so that nothing recurses
            unknown.append(path)
            path = path.parent
        for ancestor in reversed(unknown):
            _ = ancestor.condition
        return f.both(self.parent.condition, self.test) if self.parent else TRUE


@dataclass(eq=False)
class State:
    """A state of the function that is running. Its callers' locals wait in their own frames."""

    memory: Memory
    stack_pointer: int
    locals: defaultdict[int, Word]
    stack: list[Word]
    path: Path
    # What its tests say of some terms. It is replaced and never changed, so states can share it.
    known: Mapping[Term, Interval]
    paths: int = 1

    def fork(self, test: Term) -> "State":
        """Return the part of this state in which `test` holds, and keep the rest."""
        twin = State(
            self.memory.copy(), self.stack_pointer, self.locals.copy(), self.stack.copy(),
            self.path, self.known, self.paths,
        )  # fmt: skip
        for state, holds in ((twin, test), (self, f.negate(test))):
            state.path = state.path.then(holds, state.path.share / 2)
            state.learn(holds)
        return twin

    def learn(self, test: Term) -> None:
        known = dict(self.known) if len(self.known) < _MAX_KNOWN else {}
        _record(known, test, True)
        self.known = known

    def decided(self, test: Term) -> Term:
        """Return a constant in the place of a test that this state has already passed or failed."""
        if test.operator == "not":
            return f.negate(self.decided(test.operands[0]))
        found = self.known.get(test)
        return test if found is None else TRUE if found.low else FALSE

    def simplified(self, term: Term) -> Term:
        while term.operator == "ite" and (found := self.known.get(term.operands[0])):
            term = term.operands[1 if found.low else 2]
        return term


_MAX_KNOWN = 256


def _record(known: dict[Term, Interval], test: Term, holds: bool) -> None:
    if test.operator == "not":
        test, holds = test.operands[0], not holds
    known[test] = Interval(holds, holds)
    if test.operator == ("and" if holds else "or"):
        for operand in test.operands[:8]:
            if operand.operator not in ("and", "or"):
                _record(known, operand, holds)
    elif test.operator in ("bvslt", "bvult") and any(o.is_constant for o in test.operands):
        below = test.operands[1].is_constant  # whether the test reads "term < limit"
        term, limit = test.operands if below else test.operands[::-1]
        edge, top = signed(limit.detail, limit.sort.width), 1 << limit.sort.width - 1
        low, high, _ = known.get(term, Interval(-top, top - 1))
        if below != holds:
            if test.operator == "bvslt":
                known[term] = Interval(max(low, edge + holds), high)
        elif test.operator == "bvslt":
            known[term] = Interval(low, min(high, edge - holds))
        elif edge >= 0:
            known[term] = Interval(max(low, 0), min(high, edge - holds))


def merge(states: Sequence[State], live: Iterable[int], widths: Sequence[int]) -> State:
    """Make one state of many, at one instruction. Those that parted last are joined first.

    `widths` has that of each local, and then that of the function's result.
    """
    if len(states) == 1:
        return states[0]
    arrived = {state.path: state for state in states}
    levels: defaultdict[int, dict[Path, list[tuple[State, Term]]]] = defaultdict(dict)
    for path, state in arrived.items():
        levels[path.depth][path] = [(state, TRUE)]
    # Each state climbs toward the root, with the tests that it has passed below where it stands.
    depth, count = max(levels), len(states)
    while True:
        for path, met in levels.pop(depth, {}).items():
            count -= len(met) - 1
            state, tests = _join(met, path, live, widths)
            if count == 1:
                return state
            assert path.parent
            levels[depth - 1].setdefault(path.parent, []).append((state, f.both(path.test, tests)))
            state.path = path.parent.then(path.test, state.path.share)
        depth -= 1


def _join(
    met: list[tuple[State, Term]], fork: Path, live: Iterable[int], widths: Sequence[int]
) -> tuple[State, Term]:
    (state, tests), *others = met
    if not others:
        return state, tests
    share = state.path.share
    for other, their_tests in others:
        # Two sides of one fork are told apart by its test alone.
        opposite = state.path.test is f.negate(other.path.test) and len(met) == 2
        test = state.path.test if opposite else tests
        state.memory.merge(test, other.memory)
        for index in live:
            state.locals[index] = pick(
                test, state.locals[index], other.locals[index], widths[index]
            )
        state.stack = [
            pick(test, mine, theirs, widths[-1])
            for mine, theirs in zip(state.stack, other.stack, strict=True)
        ]
        state.known = dict(state.known.items() & other.known.items())
        state.paths += other.paths
        state.stack_pointer = min(state.stack_pointer, other.stack_pointer)
        tests, share = f.either(tests, their_tests), share + other.path.share
    if share == fork.share:
        state.path = fork
        return state, TRUE
    state.path = fork.then(tests, share)
    return state, tests
