"""Seeded programs in Python and C, whose answers are compared with CPython and a native build.

They are written to go where a translation goes wrong: iterators that are read twice, calls with
effects, mixed integer types, and pointers that may leave their arrays.
"""

import ctypes
import runpy
import subprocess
from collections import Counter
from itertools import product
from random import Random

from butfor._core.programs.python.subject import PythonSubject
from butfor._core.programs.subject import Cause, Stop
from butfor._core.runtime.budget import Budget
from butfor._core.smt.terms import TRUE, variable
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


def compare_python(folder, seeds):
    prelude = "log = []\ndef note(value):\n    log.append(value)\n    return value"
    path = write(folder, "generated.py", "\n".join([prelude, *map(_python_function, seeds)]))
    module, counts = runpy.run_path(str(path)), Counter()
    for seed in seeds:

        def real(a, b, function=module[f"p{seed}"]):
            function.__globals__["log"].clear()
            try:
                return function(a, b)
            except Exception:
                return CRASH

        truth = {point: real(*point) for point in product(VALUES, VALUES)}
        counts += _compare_formulas(PythonSubject.from_file(path, f"p{seed}", {}), truth, seed)
        counts += _compare_answers(path, f"p{seed}", {}, [truth], seed)
    return counts


def _compare_formulas(subject, truth, seed):
    """An answer is checked on real runs, which would hide a wrong formula as unknown."""
    free = {name: variable(name, subject.inputs[name].type.sort) for name in "ab"}
    formulas, counts = Formulas(subject.encode(free, TRUE, (), Budget(60))), Counter()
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
static int table[4] = {3, -1, 4, 1}, beside[16] = {9, 9, 9, 9, 9, 9}, calls;
static int next(void) { return ++calls; }
static long sub(long p, long q) { return (unsigned long)p - q; }
static int at(const int *items, long i) { return items[i]; }
"""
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


def _c_function(seed):
    rng = Random(seed)
    pick, is_risky = rng.choice, seed % 2 == 0

    def number(depth=2):
        if not depth:
            fixed = pick(["3", "-1", "4000000000u", "100000UL", "sizeof(long)", "(LONG_MAX >> 30)"])
            return pick(["a", "b", "t", "u", fixed])
        p, q, kind = number(depth - 1), number(depth - 1), pick(_C_TYPES)
        index = f"{p} & {pick('37') if is_risky else 3}"
        forms = [
            f"(({kind}){p})", f"(({kind}){p} {pick(['<', '==', '>='])} {q})", f"({p} ^ {q})",
            f"((size_t){p} {pick('*+-')} {q})", f"((unsigned){p} * (unsigned long){q})",
            f"((unsigned long){p} << ({q} & 63))", f"({p} >> 3)", f"({p} > 5e9)", f"sub({p}, {q})",
            f"at({pick(['table', 'own', 'heap'])}, {index})", f"({p} ? {q} : {number(0)})",
        ]  # fmt: skip
        return pick(
            forms + ["next()", "calls", f"at(table, {p} & 7)", "(rand() & 1)"][: 4 * is_risky]
        )

    def statement():
        plain = pick(
            [
                f"t = {number()};",
                f"u = {number()};",
                "t ^= next();",
                f"heap[{pick('012')}] = {number(1)};",
            ]
        )
        return pick([plain, plain, f"if ({number()}) {plain}"])

    return "\n".join(
        [
            f"static long p{seed}(int a, int b) {{ long t = a; unsigned u = b; calls = 0;",
            "int own[4] = {a, b, 1, 2}, *heap = calloc(4, sizeof *heap);",
            *(statement() for _ in range(4)),
            "t = (t ^ u ^ heap[1]) % 1000003; free(heap); return t; }",
        ]
    )


def compare_c(folder, seeds):
    cases = "".join(f"case {seed}: return p{seed}(a, b);\n" for seed in seeds)
    entry = f"long f(int which, int a, int b) {{ switch (which) {{\n{cases}}} return 0; }}"
    path = write(folder, "generated.c", "\n".join([_C_PRELUDE, *map(_c_function, seeds), entry]))
    natives, counts = [], Counter()
    for level in ("-O0", "-O2"):
        library = folder / f"generated{level}.so"
        subprocess.run(["cc", level, "-w", "-shared", "-fPIC", path, "-o", library], check=True)
        natives.append(ctypes.CDLL(str(library)).f)
        natives[-1].restype = ctypes.c_long
    for seed in seeds:
        builds = [{x: native(seed, *x) for x in product(VALUES, VALUES)} for native in natives]
        counts += _compare_answers(path, "f", {"which": seed}, builds, seed)
    return counts
