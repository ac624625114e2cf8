"""Finds expressions whose value can depend on the order of their operands, as `f(next(), next())`.

C leaves that order open, and compilers differ. So this works out what each function may read and
write, and a run stops where one operand writes what another uses.

Memory is named by *roots*: a local `%x`, a global `@x`, what parameter i points to `#i`, whatever
lies behind one of those `#i*`, and `?` for what a global points to.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, permutations

from butfor._core.programs.c.ir import NAME, Function, Instruction, Unit, split, value_of

_REASON = "its value depends on the order of its operands, which differs between compilers"
_TEMPORARY = re.compile(r"%(ref\.tmp|agg\.tmp|tmp\d*$|coerce\d*$|byval-temp|\.compoundliteral)")
# The libraries are too large to analyze, so their functions are known by their names.
_CHANGES_ITS_FIRST = re.compile(
    r"@((llvm\.)?mem(cpy|move|set)|strn?(cpy|cat)|strtok|v?sn?printf|qsort"
    r"|_ZNSt3__1.*(\d((push|pop|emplace|insert|erase|fill|copy)(_\w+?)?|try_emplace|append|assign|clear"
    r"|exchange|getline|resize|reverse|rotate|sort|swap)|E(pp|mm|aS|pL|mI|rs|cl))[BEI])"
)
_CONSTRUCTS = re.compile(r"@_Z.*[CD][012][BEI]")
_SHIFT = re.compile(r"@_Z.*(ls|rs)[BEIR]")
_FIELD = re.compile(rf"(%{NAME}), ptr [%@]{NAME}, i32 0, i32 (\d+)")

Place = tuple[str, str | None]  # a root, and the field of a struct if that is known


@dataclass
class _Effects:
    reads: set[Place] = field(default_factory=set)
    writes: set[Place] = field(default_factory=set)
    returns: set[str] = field(default_factory=set)


def add_order_stops(units: Sequence[Unit]) -> None:
    program = _Program(units)
    for unit in units:
        for function in filter(program.own.__contains__, unit.functions):
            for one, operands in _unordered(function, program, is_cpp=unit.is_cpp):
                if any(program.clash(function, *pair) for pair in permutations(operands, 2)):
                    one.before.append(one.call("doubt", "i32 1", unit.text(_REASON)))


def _unordered(
    function: Function, program: "_Program", *, is_cpp: bool
) -> Iterator[tuple[Instruction, list[list[Instruction]]]]:
    """Yield each instruction with the code of its operands, if one of several may have effects.

    clang writes an operand's code in one stretch, which starts where its earliest part does.
    """
    body = function.body
    effects = [0, *accumulate(x.opcode in ("call", "store") and not x.is_sanitizers for x in body)]
    stretches: dict[str, tuple[int, int]] = {}  # of each value, and of what fills each temporary
    jumps: dict[str, int] = {}  # where the code of the first jump to each label starts
    for at, one in enumerate(body):
        if one.opcode in ("alloca", "label", ""):
            continue
        used = dict.fromkeys(name for name in one.uses if name in stretches)
        first = min([at, *(stretches[name][0] for name in used)])
        while one.opcode == "phi":  # take in the branches that lead here
            labels = (x.name for x in body[min(first, at - 1) : at] if x.opcode == "label")
            if first == (first := min([first, *(jumps.get(label, first) for label in labels)])):
                break
        ordered = _ordered(one, program, stretches, is_cpp=is_cpp)
        parts = sorted({stretches[name] for name in used if name not in ordered})
        apart = all(end < start for (_, end), (start, _) in pairwise(parts))
        if len(parts) > 1 and apart and effects[at] > effects[first]:
            yield one, [body[a:b] for a, b in pairwise([*(start for start, _ in parts), at])]
        for name in (one.name, *filter(_TEMPORARY.match, one.uses)):
            stretches[name] = first, at
        for label in re.findall(rf"(?<!unwind )label (%{NAME})", one.rest):
            jumps.setdefault(label, first)


def _ordered(
    one: Instruction, program: "_Program", stretches: dict[str, tuple[int, int]], *, is_cpp: bool
) -> Sequence[str]:
    """Return the operands whose turn the language does fix."""
    if one.opcode == "phi" or (one.opcode == "store" and is_cpp):
        return one.uses
    values = list(map(value_of, one.operands))
    if one.callee and not one.callee.startswith("@llvm."):
        called = program.named.get(one.callee, ())
        is_method = any(x.parameters and x.parameters[0].endswith(" %this") for x in called)
        is_indirect = one.callee.startswith("%")
        goes_first = is_cpp and (is_method or is_indirect or _SHIFT.match(one.callee))
        return [one.callee, *values[: bool(goes_first)]]
    # In x += f(), x is read last, and so it is by every compiler.
    is_update = len(values) == 2 and stretches.get(values[0], ()) > stretches.get(values[1], ())
    return values if is_update and one.opcode != "store" else ()


class _Program:
    def __init__(self, units: Sequence[Unit]) -> None:
        self.named = defaultdict[str, list[Function]](list)
        self.own = {
            function for unit in units for function in unit.functions if unit.file_of(function)
        }
        self._reached: dict[object, list[Function]] = {}
        self._pointed_to = set[str]()  # the globals and functions whose address is kept or passed
        for unit in units:
            for line in unit.lines:
                if line.startswith("@") and not line.startswith("@llvm."):
                    self._pointed_to.update(re.findall(rf"@{NAME}", line)[1:])
            for function in unit.functions:
                self.named[function.name].append(function)
                for one in function.body if "@butfor_" not in function.name else ():
                    if "@" in one.rest and one.opcode in ("call", "store", "ret", "phi", "select"):
                        kept = " ".join(one.operands[: 1 if one.opcode == "store" else None])
                        self._pointed_to.update(re.findall(rf"@{NAME}", kept))
        self._summaries: dict[Function, _Effects] = {}
        self._effects = defaultdict[Instruction, _Effects](_Effects)

    def clash(
        self, function: Function, writer: Sequence[Instruction], other: Sequence[Instruction]
    ) -> bool:
        """Tell whether one stretch of a function may write what another reads or writes."""
        touched = {one.access[1] for one in other if one.access}
        for one in writer:  # an assignment in an operand, as in f(i++, i)
            address = one.access[1] if one.access and one.opcode == "store" else ""
            if address in touched and not _TEMPORARY.match(address):
                return True
        if not any(one.callee and not one.is_sanitizers for one in (*writer, *other)):
            return False
        if function not in self._summaries:
            self._settle(function)
        return any(
            self._may_overlap(written, used)
            for one in writer
            for written in self._effects[one].writes
            for another in other
            if one.callee or another.callee
            for used in self._effects[another].reads | self._effects[another].writes
        )

    def _may_overlap(self, one: Place, other: Place) -> bool:
        (a, a_field), (b, b_field) = sorted((one, other), key=lambda place: place[0])
        if _TEMPORARY.match(a) or (a_field and b_field and a_field != b_field):
            return False
        return a == b or (a[0] in "#?" and (b[0] in "#?" or b in self._pointed_to))

    def _settle(self, function: Function) -> None:
        """Summarize a function and all that it calls, again and again while anything grows."""
        found = [function]
        self._summaries[function] = _Effects()
        for caller in found:
            for called in (x for one in caller.body for x in self._own_called(one)):
                if called not in self._summaries:
                    self._summaries[called] = _Effects()
                    found.append(called)
        pointers = {one: _Pointers(one) for one in found}
        while any([self._summarize(one, pointers[one]) for one in reversed(found)]):  # noqa: C419
            pass

    def _called(self, one: Instruction) -> list[Function]:
        if not one.callee.startswith("%"):
            return self.named.get(one.callee, [])
        result = list(split(one.rest.partition(f"{one.callee}(")[0], " "))[-1]
        if (key := (result, len(one.operands))) not in self._reached:
            self._reached[key] = [
                function
                for name in self._pointed_to
                for function in self.named.get(name, ())
                if len(function.parameters) == len(one.operands)
                and (f"{result} {name}(" in function.head or result.startswith("("))
            ]
        return self._reached[key]

    def _own_called(self, one: Instruction) -> Iterator[Function]:
        """Yield the user's functions that a call leads to, directly or through a library."""
        for called in self._called(one):
            if called not in self.own and called not in self._reached:
                found = {called: None}
                waiting = [called]
                for caller in waiting:
                    new = {x: None for y in caller.body for x in self._called(y) if x not in found}
                    found |= new
                    waiting += (function for function in new if function not in self.own)
                own = (function for function in found if function in self.own)
                self._reached[called] = [x for x in own if not _CONSTRUCTS.match(x.name)]
            yield from [called] if called in self.own else self._reached[called]

    def _summarize(self, function: Function, pointers: "_Pointers") -> bool:
        """Go through a function once, and tell whether that showed anything new."""
        summary = self._summaries[function]

        def size() -> int:
            return len(summary.reads) + len(summary.writes) + len(summary.returns) + len(pointers)

        before, is_initializing = size(), False
        for one in function.body:
            if one.name.startswith("%init."):  # whoever comes first sets a static local up
                is_initializing = not one.name.startswith("%init.end")
            if is_initializing:
                continue
            effects = self._effects[one]
            if access := one.access:
                places = pointers.places(access[1])
                (effects.reads if one.opcode == "load" else effects.writes).update(places)
                pointers.follow(one)
            elif one.callee and not one.is_sanitizers:
                pointers.call(one, effects, self._of_call(one))
            elif one.opcode == "ret":
                summary.returns |= {r for r in pointers.roots(one.rest) if r[0] != "%"}
            else:
                pointers.follow(one)
            summary.reads |= {place for place in effects.reads if place[0][0] != "%"}
            summary.writes |= {place for place in effects.writes if place[0][0] != "%"}
        return size() > before

    def _of_call(self, one: Instruction) -> Iterator[_Effects]:
        called = self._called(one)
        given = {f"#{index}{deep}" for index in range(len(one.operands)) for deep in ("", "*")}
        for function in self._own_called(one):
            summary = self._summaries[function]
            if function not in called:  # its parameters may be anything that the library was given
                reads, writes = (
                    {
                        (x, part)
                        for root, part in places
                        for x in (given if root[0] == "#" else [root])
                    }
                    for places in (summary.reads, summary.writes)
                )
                summary = _Effects(reads, writes)
            yield summary
        if not called or not self.own.issuperset(called):
            changes = _CHANGES_ITS_FIRST.match(one.callee) or _CONSTRUCTS.match(one.callee)
            written = {"#0"} if changes or "sret(" in one.rest else set[str]()
            written |= {"@strtok"} if one.callee == "@strtok" else set()
            yield _Effects({(x, None) for x in given}, {(x, None) for x in written}, given)


class _Pointers:
    """The roots that each value of one function may point to, wherever in it."""

    def __init__(self, function: Function) -> None:
        self._points, self._holds = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        self._fields: dict[str, str | None] = {}
        for index, parameter in enumerate(function.parameters):
            name, is_copy = value_of(parameter), "byval(" in parameter
            self._points[name].add(name if is_copy else f"#{index}")
            self._holds[name].add(f"#{index}*")

    def __len__(self) -> int:
        return sum(map(len, (*self._points.values(), *self._holds.values())))

    def roots(self, text: str) -> set[str]:
        names = re.findall(rf"[%@]{NAME}", text)
        return {
            root for name in names for root in ([name] if name[0] == "@" else self._points[name])
        }

    def places(self, address: str) -> set[Place]:
        return {(root, self._field(address, address)) for root in self.roots(address)}

    def _field(self, text: str, base: str) -> str | None:
        found = _FIELD.search(text)
        return f"{found[1]}.{found[2]}" if found else self._fields.get(base)

    def _behind(self, roots: Iterable[str]) -> set[str]:
        found = set[str]()
        for root in roots:
            if root[0] == "%" and root[-1] != "*":
                found |= self._holds[root]
            else:
                found.add("?" if root[0] in "@?" else root.removesuffix("*") + "*")
        return found

    def _deep(self, roots: set[str]) -> set[str]:
        found = self._behind(roots)
        while more := self._behind(found) - found:
            found |= more
        return found

    def follow(self, one: Instruction) -> None:
        if one.opcode == "alloca":
            self._points[one.name].add(one.name)
        elif one.access and one.access[0] == "ptr" and one.opcode == "load":
            self._points[one.name] |= self._behind(self.roots(one.access[1]))
        elif one.access and one.access[0] == "ptr":
            for root in self.roots(one.access[1]):
                self._holds[root] |= self.roots(one.operands[0])
        elif one.opcode in ("getelementptr", "phi", "select"):
            self._points[one.name] |= self.roots(one.rest)
            if one.opcode == "getelementptr":
                self._fields[one.name] = self._field(one.rest, value_of(one.operands[1]))

    def call(self, one: Instruction, effects: _Effects, summaries: Iterable[_Effects]) -> None:
        arguments = [self.roots(value_of(operand)) for operand in one.operands]

        def here(root: str) -> set[str]:
            if root[0] != "#":
                return {root}
            given = set[str]().union(*arguments[int(root.strip("#*")) :][:1])
            return self._deep(given) if root[-1] == "*" else given

        for summary in summaries:
            effects.reads |= {(x, part) for root, part in summary.reads for x in here(root)}
            effects.writes |= {(x, part) for root, part in summary.writes for x in here(root)}
            self._points[one.name].update(*map(here, summary.returns if one.name else ()))
        for root, _ in effects.writes:  # a local that it fills may now hold any of its arguments
            if root[0] == "%":
                given = set[str]().union(*arguments) - {root}
                self._holds[root] |= {f"{root}*", *given, *self._deep(given)}
