"""Seeded random C programs, and the same compiled for this machine by its own compiler."""

import ctypes
import math
import subprocess
from random import Random

PARAMETERS = {
    "a": "int", "b": "int", "u": "unsigned", "w": "long long", "c": "signed char",
    "x": "float", "y": "double",
}  # fmt: skip
_NATIVE = {
    "int": ctypes.c_int, "unsigned": ctypes.c_uint, "long long": ctypes.c_longlong,
    "signed char": ctypes.c_byte, "float": ctypes.c_float, "double": ctypes.c_double,
}  # fmt: skip
_FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-45, -1e-40, 0.5, -2.5, 16777217.0, 3e38]
EDGES = {
    "int": [-(2**31), 2**31 - 1, -1, 0, 1, 31, 32],
    "unsigned": [0, 1, 2**31, 2**32 - 1],
    "long long": [-(2**63), 2**63 - 1, 2**53 + 1, -1, 0],
    "signed char": [-128, 127, 0, -1],
    "float": _FLOATS,
    "double": [*_FLOATS, 5e-324, -2e-308, 1e308, 2147483648.0, -2147483648.9],
}
_WHOLE = ("a", "b", "u", "w", "c", "s.count", "s.small", "s.bits", "state")
_REAL = ("x", "y", "s.level")
_EXACT = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "round", "sqrtf", "roundf")
_PRELUDE = """
#include <math.h>
#include <string.h>
typedef struct { long long whole; double real; } Out;
typedef struct { unsigned short count; float level; signed char small; int bits : 5; } Box;
static const int TABLE[8] = {3, -1, 4, 1, -5, 9, 2, 6};
static const float RATES[2][4] = {{0.1f, -2.5f, 1e-40f, 7}, {1e30f, 0, -0.0f, 3}};
static int state;
static unsigned gcd(unsigned p, unsigned q, int fuel) {
  return q && fuel ? gcd(q, p % q, fuel - 1) : p;
}
static Box swapped(Box box, int *flag) {
  *flag = !*flag; box.count ^= (unsigned char)box.small; return box;
}
"""


class _Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.pick = self.random.choice

    def whole(self, depth=2):
        if depth == 0:
            return self.pick([*_WHOLE, *_WHOLE, "0", "1", "3", "-7", "100", "255u"])
        p, q, real = self.whole(depth - 1), self.whole(depth - 1), self.real(depth - 1)
        return self.pick(
            [
                f"((unsigned){p} {self.pick('+-*')} (unsigned){q})",
                f"((unsigned long long){p} {self.pick('+-*')} {q})",
                f"((short){p} {self.pick('+-*')} (signed char){q})",
                f"({p} {self.pick('&|^')} {q})",
                f"({p} {self.pick('&|^+-')} {q})",
                f"({p} {self.pick('/%')} (({q} & 63) + 1))",
                f"({p} >> ({q} & 31))",
                f"((unsigned){p} << ({q} & 31))",
                f"({self.test(depth - 1)} ? {p} : {q})",
                f"TABLE[{p} & 7]",
                f"local[{p} & 3]",
                f"(fabs({real}) < 1e9 ? (int){real} : {q})",
                f"({real} >= 0 && {real} < 1e19 ? (unsigned long long){real} : 5)",
                f"__builtin_{self.pick(['popcount', 'clz', 'ctz'])}({p} | 256)",
                f"gcd({p} & 15, {q} & 15, 3)",
                self.test(depth - 1),
            ]
        )

    def real(self, depth=2):
        if depth == 0:
            return self.pick([*_REAL, *_REAL, "0.1", "0.1f", "-3.0", "1e-42f", "0.0f"])
        p, q = self.real(depth - 1), self.real(depth - 1)
        return self.pick(
            [
                *[f"({p} {operator} {q})" for operator in "+-*/"],
                f"(-({p}))",
                f"((float){p})",
                f"(({self.pick(['float', 'double'])}){self.whole(depth - 1)})",
                f"{self.pick(_EXACT)}({p})",
                # C leaves open which of two zeros these give.
                f"({self.pick(['fmin', 'fmax', 'fminf'])}({p}, {q}) + 0.0)",
                f"copysign({p}, {q} == {q} ? {q} : 1)",
                f"RATES[{self.whole(0)} & 1][{self.whole(0)} & 3]",
                f"({self.test(depth - 1)} ? {p} : {q})",
            ]
        )

    def test(self, depth=1):
        side = self.pick([self.whole, self.real])
        simple = f"({side(depth)} {self.pick(['<', '<=', '==', '!=', '>', '>='])} {side(depth)})"
        if depth == 0:
            return self.pick(
                [simple, simple, f"(!!{self.pick(['isnan', 'isinf'])}({self.real(0)}))"]
            )
        return self.pick([simple, f"({simple} {self.pick(['&&', '||'])} !{self.test(depth - 1)})"])

    def statement(self, depth, in_loop=False):
        exits = ["break", "continue"] if in_loop else ["goto done"]
        forms = [
            lambda: f"{self.pick(_WHOLE)} = {self.whole()};",
            lambda: f"{self.pick(_REAL)} = {self.real()};",
            lambda: f"local[{self.whole(1)} & 3] = {self.whole(1)};",
            lambda: f"*({self.test(0)} ? &a : &b) = {self.whole(1)};",
            lambda: "s = swapped(s, &state);",
            lambda: f"if ({self.test()}) {self.pick(exits)};",
            lambda: f"memcpy((char *)local + {self.pick([1, 4, 6])}, &w, {self.pick([2, 5, 8])});",
        ]
        i = f"i{depth}"
        nested = [
            lambda: (
                f"if ({self.test()}) {self.block(depth, in_loop)} else {self.block(depth, in_loop)}"
            ),
            lambda: (
                f"for (int {i} = 0; {i} < ({self.whole(0)} & 3) && {i} < 3; {i}++) "
                + self.block(depth, True)
            ),
            lambda: (
                f"switch ({self.whole(1)} & 7) {{ case 0: case 5: {self.block(depth)} case 1: "
                f"{self.block(depth)} break; case 2: break; default: {self.block(depth)} }}"
            ),
        ]
        return self.pick(nested if depth and self.random.random() < 0.4 else forms)()

    def block(self, depth, in_loop=False):
        return "{\n" + "\n".join(self.statement(depth - 1, in_loop) for _ in range(2)) + "\n}"


def source(seeds):
    """Return a file whose `f(which, ...)` runs the program of the seed `which`."""
    declared = ", ".join(f"{kind} {name}" for name, kind in PARAMETERS.items())
    functions = []
    for seed in seeds:
        writer = _Writer(seed)
        body = "\n".join(writer.statement(2) for _ in range(5))
        functions.append(
            f"static Out p{seed}({declared}) {{\nint local[4] = {{1, a, 2, b}}; state = 0;\n"
            f"Box s = {{u, x, c, 3}};\n{body}\ndone: return (Out){{1ull * a + 3ull * b "
            "+ 5ull * u + w + 7ull * c + s.count + s.small + s.bits + state + local[0] + 11ull * "
            f"local[1] + local[2] + local[3], {writer.pick([*_REAL, 'x + y'])}}};\n}}"
        )
    cases = "".join(f"case {seed}: return p{seed}({', '.join(PARAMETERS)});\n" for seed in seeds)
    entry = f"Out f(int which, {declared}) {{ switch (which) {{\n{cases}}} return (Out){{0}}; }}"
    return "\n".join([_PRELUDE, *functions, entry, ""])


def inputs(random):
    def usual(kind):
        if kind in ("float", "double"):
            return random.uniform(-9, 9)
        return random.randint(0 if kind == "unsigned" else -20, 100)

    edgy = random.random()
    return {
        n: random.choice(EDGES[k]) if random.random() < edgy else usual(k)
        for n, k in PARAMETERS.items()
    }


class _Out(ctypes.Structure):
    _fields_ = (("whole", ctypes.c_longlong), ("real", ctypes.c_double))


def native(path):
    """Compile with the system's compiler, and return `f`."""
    library = path.with_suffix(".so")
    flags = ["-O0", "-w", "-shared", "-fPIC", "-ffp-contract=off", "-fsigned-char", "-fno-builtin"]
    subprocess.run(["cc", *flags, path, "-o", library, "-lm"], check=True)
    function = ctypes.CDLL(str(library)).f
    function.argtypes = [ctypes.c_int, *(_NATIVE[kind] for kind in PARAMETERS.values())]
    function.restype = _Out

    def call(which, values):
        out = function(which, *values.values())
        return {"result.whole": out.whole, "result.real": out.real}

    return call
