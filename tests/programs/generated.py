"""Seeded programs in Python and C, whose answers are compared with CPython and a native build.

They are written to go where a translation goes wrong: iterators that are read twice, calls with
effects, exceptions that cross loops and calls, NumPy's own types, mixed integer types, pointers
that may leave or outlive their arrays, and the bytes of floats.
"""

import ctypes
import runpy
import subprocess
from collections import Counter
from itertools import product
from random import Random

import numpy as np

from butfor._core.programs.python.subject import PythonSubject
from butfor._core.programs.subject import Cause, Stop
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import variable
from tests.programs.subjects import Formulas, answers, question, write

VALUES = range(-3, 5)
ASSUME = ["-3 <= a <= 4", "-3 <= b <= 4"]
CRASH = "crash"


def _python_function(seed):
    pick = Random(seed).choice

    def number(depth=2):
        if not depth:
            return pick(["a", "b", "t", "a", "b", "1", "2", "-3", "len(log)"])
        p, q = number(depth - 1), number(depth - 1)
        return pick(
            [
                f"({p} {pick('+-*')} {q})", f"({p} {pick(['//', '%'])} {pick([q, '3'])})",
                f"({p} if {test(depth - 1)} else {q})", f"note({p})",
                f"table.get({pick('12')}, {p})",
                f"sum({items(depth - 1)})", f"max({items(depth - 1)}, default={p})",
                f"len(list({items(depth - 1)}))", f"row[{p} % 3]", f"int({test(depth - 1)})", p,
            ]
        )  # fmt: skip

    def test(depth):
        p, inner = number(depth), items(depth)
        tested = f"{pick(['v', 'note(v)'])} {pick('<>')} {number(0)} for v in {inner}"
        return pick(
            [f"({p} < {number(0)})", f"({p} in {inner})", f"any({tested})", f"all({tested})"]
        )

    def items(depth):
        if not depth:
            return pick(["it", "it", "row", "(a, b, 2)", "table.values()", "table", "range(3)"])
        inner, p = items(depth - 1), number(0)
        return pick(
            [
                inner, f"(v + {p} for v in {inner})", f"(note(v) for v in {inner} if v > {p})",
                f"[v for v in {inner} if v != {p}]", f"(i * v for i, v in enumerate({inner}))",
                f"(v - w for v, w in zip({inner}, {items(0)}))", "reversed(row)",
                f"(v * w for v in {inner} for w in (1, {p}))",
            ]
        )  # fmt: skip

    def statement(depth):
        simple = [
            [f"t = {number()}"], [f"t += {number()}"], [f"row[{pick('012')}] = {number(1)}"],
            [f"table[{pick('123')}] = {number(1)}"], [f"it = (v for v in {items(1)})"],
        ]  # fmt: skip
        if not depth:
            return pick(simple)
        body, other = ([f"    {line}" for line in statement(depth - 1)] for _ in range(2))
        leave = f"    if k > {number(0)}: {pick(['break', 'continue', 'return t'])}"
        nested = [
            [f"if {test(1)}:", *body, "else:", *other],
            [f"for k in {items(1)}:", leave, "    t += k"],
        ]
        return pick(simple + nested * 2)

    lines = ["t, row, table = 0, [a, 1, b], {1: a}", "it = (v for v in (2, a, b, -1))"]
    lines += [line for _ in range(4) for line in statement(2)]
    lines.append("return t + 7 * len(log) + 11 * sum(it) + row[0]")
    return "\n    ".join([f"def p{seed}(a: int, b: int):", *lines])


_PYTHON_PRELUDE = """
import copy, dataclasses, enum, itertools, json, operator, statistics
from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
import numpy as np
from pydantic import BaseModel, Field, field_validator
log = []
def note(value):
    log.append(value)
    return value
class Refusal(ValueError):
    def __init__(self, code):
        super().__init__("refused")
        self.code = code
def checked(value):
    note(value)
    if value > 2:
        raise Refusal(value)
    return {0: 5, 1: 6, -1: 7, 2: 8}[value]
def upto(top, row):
    for item in row:
        if item > top:
            return
        yield 6 // item
    yield from (top, 1)
@dataclasses.dataclass
class Box:
    size: int
    __tax = 2
    def cost(self):
        return self.size * self.__tax
class Crate(Box):
    def __init__(self, size):
        super().__init__(size + 1)
    def cost(self):
        return super().cost() - 1
class Form(BaseModel):
    age: int = Field(gt=-2)
    pay: float = 0.5
    @field_validator("age")
    @classmethod
    def halved(cls, value):
        assert value != 3
        return value // 2
Band = enum.Enum("Band", ["LOW", "MID", "TOP"])
def votes(value):
    return [1, value] if value > 0 else [value, 2, 3] if value < -1 else [4, 5]
"""


def _library_function(seed):
    pick = Random(seed).choice

    def number(depth=2):
        if not depth:
            return pick(["a", "b", "t", "a", "b", "2", "box.size", "len(log)", "counts[1]"])
        p, q, r = number(depth - 1), number(0), number(0)
        return pick(
            [
                f"({p} {pick('+-*')} {q})", f"(7 // {p})", f"checked({p})", f"bump({p})",
                f"row[{p}]", f"(t := {p})", f"next({items()}, {q})", f"next({items()})",
                f"sum({items()})", f"sorted({items()}, key=lambda v: (v % 2, -v))[0]",
                f"max([{p}, {q}, {r}], key=abs)", f"round({p} * 25, -{pick('12')})",
                f"int(4 * statistics.mean([{p}, {q}, 1]))",
                f"int(statistics.fmean([{p} / 2, {q}]))",
                f"int(10 * float(f'{{{q} / 8:.1f}}'))", f"int(np.clip({p}, -1, {q}))",
                f"int(np.log({p} + 2.0) > 0.7)", f"int(np.float64({p}) / {q} > 1)",
                f"int(np.dot([0.5, -2.0], [{p}, {q}]))", f"int(np.sum(np.array([{p}, 0.5]) * {q}))",
                f"int((np.maximum({p}, 0) > 1) | (np.abs({q}) > 2))",
                f"int(np.round({p} / 4, 1) * 9)",
                f"int(np.where({p} > 0, {q}, 2.5) * 2)", f"int(Decimal({q}) / 3 * 9)",
                f"(date(2024, 3, 1) + timedelta(days={q})).day", f"json.loads('[3, 1]')[{q} % 2]",
                f"Crate({p}).cost()", f"dataclasses.replace(box, size={p}).cost()",
                f"Form(age={p}).age", f"int(Form(age=1, pay={p}).pay / 2)",
                f"getattr(box, 'lid', {p})", f"{{**counts, 2: {p}}}.get(3, 0)",
                f"sum(sum(i) for i in zip(votes({r}), votes({q})))", f"copy.deepcopy(row)[{q} % 3]",
                f"int(Band.TOP in [Band.LOW, list(Band)[{p} % 3]])",
            ]
        )  # fmt: skip

    def items():
        p = number(0)
        return pick(
            [
                "it", "it", f"upto({p}, (2, a, 3))", f"upto({p}, row)", "map(checked, row)",
                f"filter(lambda v: v > {p}, row)", f"(8 // v for v in (a, b, {p}))", "iter(row)",
                "itertools.chain((1, 2), [0])",
            ]
        )  # fmt: skip

    def block(depth, in_loop):
        return [
            f"    {line}" for _ in range(pick([1, 2])) for line in statement(depth - 1, in_loop)
        ]

    def statement(depth, in_loop=False):
        leave = pick(["return t", "raise Refusal(t)", *["break", "continue"] * in_loop])
        simple = [
            f"t = {number()}", f"t += {number(1)}", f"row[{pick('012')}] = {number(1)}",
            f"box.{pick(['size', 'lid'])} = {number(1)}",
            f"counts[{pick(['1', '3', 'a % 2'])}] += 1",
            f"it = {items()}", "row.sort(key=operator.neg)",
            f"counts.setdefault(3, {number(1)})",
            f"if {number(0)} > {number(0)}: {leave}", f"t += checked({number(0)})",
        ]  # fmt: skip
        if not depth:
            return [pick(simple)]
        caught = pick(["Exception", "KeyError", "(LookupError, ArithmeticError)", "ValueError"])
        handlers = pick(
            [
                [f"except {caught}:", *block(depth, in_loop)],
                ["except Refusal as error:", "    t += error.code", "except:", "    t -= 5"],
                [f"except {caught}:", "    note(1)", "    if a > b: raise",
                 "else:", *block(depth, in_loop)],
                ["finally:", *block(depth, in_loop)],
                ["except Exception:", *block(depth, in_loop), "finally:", "    note(t)"],
            ]
        )  # fmt: skip
        attempt = ["try:", *block(depth, in_loop), *handlers]
        branch = [f"if {number(0)} < {number(0)}:", *block(depth, in_loop)]
        loop = [f"for k in {pick(['row', items()])}:", "    t += k", *block(depth, True)]
        return pick([[pick(simple)], attempt, attempt, branch, loop])

    lines = [
        "t, row, box, counts = 0, [a, 1, b], Box(b), defaultdict(int)",
        "it = upto(4, (2, b, 1))",
    ]
    lines += ["def bump(by):", "    nonlocal t", "    t += by", "    return t"]
    for _ in range(2):
        lines += ["try:", *block(3, False), "except Exception:", "    t += 100"]
    lines.append("return t + 7 * len(log) + 11 * box.size + 13 * len(counts) + 17 * row[0]")
    return "\n    ".join([f"def p{seed}(a: int, b: int):", *lines])


def compare_python(folder, seeds, asked=None):
    """Compare the formulas of each program, and the answers about those `asked`, or about all."""
    functions = ((_library_function if seed % 2 else _python_function)(seed) for seed in seeds)
    path = write(folder, "generated.py", "\n".join([_PYTHON_PRELUDE, *functions]))
    module, counts = runpy.run_path(str(path)), Counter()
    for seed in seeds:

        def real(a, b, function=module[f"p{seed}"]):
            function.__globals__["log"].clear()
            try:
                with np.errstate(all="ignore"):
                    return function(a, b)
            except Exception:
                return CRASH

        truth = {point: real(*point) for point in product(VALUES, VALUES)}
        counts += _compare_formulas(PythonSubject.from_file(path, f"p{seed}", {}), truth, seed)
        if asked is None or seed in asked:
            counts += _compare_answers(path, f"p{seed}", {}, [truth], seed)
    return counts


def _compare_formulas(subject, truth, seed):
    """An answer is checked on real runs, which would hide a wrong formula as unknown."""
    free = {name: variable(name, subject.inputs[name].type.sort) for name in "ab"}
    assumed = f.all_of(subject.inputs[n].type.between(x, -3, 4) for n, x in free.items())
    formulas, counts = Formulas(subject.encode(free, assumed, (), Budget(60))), Counter()
    for point, expected in truth.items():
        found = formulas.at({term: x % 2**64 for term, x in zip(free.values(), point, strict=True)})
        if not isinstance(found, Stop) or found.cause is Cause.CRASH:
            assert (CRASH if isinstance(found, Stop) else found["result"]) == expected, (
                seed,
                point,
            )
            counts["points"] += 1
    return counts


def _compare_answers(path, entry, facts, builds, seed):
    """Each of `builds` has the result at every point. A decided answer must hold of them all."""
    rng = Random(seed)
    results = sorted({result for result in builds[0].values() if result != CRASH}) or [0]
    goals, b = [rng.choice(results), results[-1] + 1], rng.choice(VALUES)
    *might, would, edges = found = answers(
        path, {**facts, "a": 0, "b": b},
        *(question("might", f"result == {goal}", ["a", "b"], ASSUME) for goal in goals),
        question("would", f"result >= {results[0]}", ["a", "b"], ASSUME),
        question("boundary", vary="a", assume=ASSUME),
        entry=entry,
    )  # fmt: skip
    for truth in builds:
        for answer, goal in zip(might, goals, strict=True):
            assert answer.answer in ("unknown", "yes" if goal in truth.values() else "no"), seed
            assert not answer.scenario or truth[answer.scenario["a"], answer.scenario["b"]] == goal
        always = all(result != CRASH and result >= results[0] for result in truth.values())
        assert would.answer in ("unknown", "yes" if always else "no"), seed
        for region in edges.regions:
            inside = {truth[a, b] for a in range(region.low, region.high + 1)}
            assert region.stops or inside == {region.decision}, (seed, region)
    return Counter(
        "unknown" if x.answer == "unknown"
        else "shown" if x.scenario and x.kind != "boundary"
        else "proved"
        for x in found
    )  # fmt: skip


_C_PRELUDE = """
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
typedef struct { int read, unread[45]; double other; } Person;
typedef struct Node { int cut; struct Node *next; } Node;
static const Person *who;
static const Node *root;
static const char *plan;
static int table[4] = {3, -1, 0, 1}, beside[16] = {9, 9, 9, 9, 9, 9}, calls;
static int next(void) { return ++calls; }
static long sub(long p, long q) { return (unsigned long)p - q; }
static int at(const int *items, long i) { return items[i]; }
static int *kept;
static int keep(int value) { int own = value; kept = &own; return *kept; }
static int recall(int value) { int own[2] = {7, value}; return kept ? *kept + at(own, 1) : 0; }
static int top(double value) { union { double real; signed char bytes[8]; } pun = {value};
  return pun.bytes[7]; }
static int walk(long x) { const Node *at = root; while (at->next && x > at->cut) at = at->next;
  return at->cut; }
void build(Node *first) { table[2] = 4; first->cut = -1; first->next = calloc(1, sizeof *first);
  first->next->cut = 2; }
"""
_C_ENTRY = """
thrice(x) { return x %% 1000 * 3; }
long f(int which, int a, int b, const Person *person, const Node *tree, const char *text) {
  who = person; root = tree; plan = text;
  switch (which) { %s } return 0; }
long native(int which, int a, int b, const char *text) {
  Person person = {3}; Node tree; build(&tree); return f(which, a, b, &person, &tree, text); }
"""
_C_FLAGS = ("-std=gnu17", "-std=gnu89 -funsigned-char -fwrapv")
PLANS = ("basic", "gold", "gold plus")
_C_TYPES = (
    "long",
    "unsigned long",
    "size_t",
    "unsigned",
    "int",
    "ptrdiff_t",
    "int_fast32_t",
    "char",
)


def _c_function(seed, wraps):
    rng = Random(seed)
    pick, is_risky = rng.choice, seed % 2 == 0

    def number(depth=2):
        if not depth:
            fixed = pick(["3", "-1", "4000000000u", "100000UL", "sizeof(long)", "(LONG_MAX >> 30)"])
            text = pick(['!strcmp(plan, "gold")', "strlen(plan)", "plan[1]"])
            return pick(["a", "b", "t", "u", fixed, pick(["who->read", text])])
        p, q, kind = number(depth - 1), number(depth - 1), pick(_C_TYPES)
        index = f"{p} & {pick('37') if is_risky else 3}"
        forms = [
            f"(({kind}){p})", f"(({kind}){p} {pick(['<', '==', '>='])} {q})", f"({p} ^ {q})",
            f"((size_t){p} {pick('*+-')} {q})", f"((unsigned){p} * (unsigned long){q})",
            f"((unsigned long){p} << ({q} & 63))", f"({p} >> 3)", f"({p} > 5e9)", f"sub({p}, {q})",
            f"at({pick(['table', 'own', 'heap'])}, {index})", f"({p} ? {q} : {number(0)})",
            f"walk({p})", f"thrice((int){p})", f"((int){p} + INT_MAX < 0)" if wraps else p,
        ]  # fmt: skip
        risky = ["next()", "calls", f"at(table, {p} & 7)", "(rand() & 1)", "top(a / (double)b)"]
        return pick([*forms, f"top({p} / 3.0)", *risky * is_risky])

    def statement():
        plain = pick(
            [
                f"t = {number()};",
                f"u = {number()};",
                "t ^= next();",
                "t ^= keep(a);",
                f"t ^= {'recall' if is_risky else 'keep'}(b);",
                f"heap[{pick('012')}] = {number(1)};",
            ]
        )
        return pick([plain, plain, f"if ({number()}) {plain}"])

    return "\n".join(
        [
            f"static long p{seed}(int a, int b) {{ long t = a; unsigned u = b;",
            "calls = 0; kept = 0;",
            "int own[4] = {a, b, 1, 2}, *heap = calloc(4, sizeof *heap);",
            *(statement() for _ in range(4)),
            "t = (t ^ u ^ heap[1]) % 1000003; free(heap); return t; }",
        ]
    )


def compare_c(folder, seeds, *, old=False):
    """With `old`, the build is in C89, with flags that change the arithmetic."""
    cases = "".join(f"case {seed}: return p{seed}(a, b);\n" for seed in seeds)
    parts = [_C_PRELUDE, *(_c_function(seed, old) for seed in seeds), _C_ENTRY % cases]
    path = write(folder, f"generated{old}.c", "\n".join(parts))
    keys = f'subject = "{path.name}"\nflags = "{_C_FLAGS[old]}"\nsetup = "build(tree)"'
    case, natives, counts = write(folder, "case.toml", f'{keys}\nentry = "f"'), [], Counter()
    for level in ("-O0", "-O2"):
        flags = [level, "-w", "-shared", "-fPIC", *_C_FLAGS[old].split()]
        subprocess.run(["cc", *flags, path, "-o", f"{path}{level}.so"], check=True)
        natives.append(ctypes.CDLL(f"{path}{level}.so").native)
        natives[-1].restype = ctypes.c_long
    for seed in seeds:
        points, facts = list(product(VALUES, VALUES)), {"which": seed, "person.read": 3}
        builds = [{x: native(seed, *x, b"gold") for x in points} for native in natives]
        counts += _compare_answers(case, None, {**facts, "text": "gold"}, builds, seed)
        asked = question("boundary", vary="text", assume=f"text in {list(PLANS)}")
        (found,) = answers(case, {**facts, "a": 1, "b": 2}, asked, entry=None)
        for native, region in product(natives, found.regions if found.proved else ()):
            ends = {native(seed, 1, 2, end.encode()) for end in (region.low, region.high)}
            assert region.stops or ends == {region.decision}, (seed, region)
        counts["proved" if found.proved else "unknown"] += 1
    return counts
