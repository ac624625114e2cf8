"""Seeded random terms over a few variables, and values that sit on the edges of their sorts."""

import math

from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import rounded
from butfor._core.smt.terms import BOOL, FLOAT32, FLOAT64, bits, constant, node, variable

BYTE = bits(8)
VARIABLES = {
    sort: [variable(f"{sort.kind}{sort.width}_{i}", sort) for i in range(2)]
    for sort in (BOOL, BYTE, FLOAT32, FLOAT64)
}
EVERY_VARIABLE = [each for group in VARIABLES.values() for each in group]
_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 0.1, 127.5, -128.9, 1e-45, 5e-324, 3e38, 1e308]
_ON_BITS = "add sub mul udiv urem sdiv srem and or xor shl lshr ashr".split()  # noqa: SIM905


def value(random, sort):
    if sort.kind == "float":
        choices = [
            *_FLOATS,
            math.inf,
            -math.inf,
            math.nan,
            *(random.uniform(-9, 9) for _ in range(9)),
        ]
        return rounded(random.choice(choices), sort.width)
    if sort == BOOL:
        return random.random() < 0.5
    return random.choice([0, 1, 2, 7, 127, 128, 255, random.randrange(256), random.randrange(256)])


def term(random, sort, depth, *, simplified=True):
    """Build a term, through the simplifying constructors or as it stands."""

    def make(name, *operands, detail=None, sort=sort):
        raw = node(name, sort, operands, detail)
        return f._rebuild(raw, operands) if simplified else raw

    def part(of=sort):
        return term(random, of, depth - 1, simplified=simplified)

    def step(start):
        return make(
            random.choice(["bvadd", "bvsub"]), start, constant(value(random, BYTE), BYTE), sort=BYTE
        )

    if depth == 0 or random.random() < 0.1:
        is_free = random.random() < 0.6
        return random.choice(VARIABLES[sort]) if is_free else constant(value(random, sort), sort)
    real, pick = random.choice([FLOAT32, FLOAT64]), random.choice
    if sort == BOOL:
        forms = [
            lambda: make("not", part()),
            lambda: make(pick(["and", "or", "="]), part(), part()),
            lambda: make(pick(["bvult", "bvslt", "="]), part(BYTE), part(BYTE)),
            lambda: make(pick(["fp.lt", "fp.leq", "fp.eq", "="]), part(real), part(real)),
            lambda: make("fp.isNaN", part(real)),
            lambda: make("bvslt", *(step(VARIABLES[BYTE][0]) for _ in range(2))),
        ]
    elif sort == BYTE:
        forms = [
            *[lambda: make(f"bv{pick(_ON_BITS)}", part(), part())] * 4,
            lambda: make("to_signed", part(real)),
            lambda: make(
                "extract", make("concat", part(), part(), sort=bits(16)), detail=random.randrange(9)
            ),
            lambda: make(
                "extract",
                make(pick(["zero_extend", "sign_extend"]), part(), sort=bits(16)),
                detail=random.randrange(9),
            ),
        ]
    else:
        forms = [
            *[lambda: make(pick(["fp.add", "fp.sub", "fp.mul", "fp.div"]), part(), part())] * 3,
            lambda: make(pick(["fp.neg", "fp.abs", "fp.sqrt"]), part()),
            lambda: make("fp.roundToIntegral", part(), detail=pick(["RTN", "RTP", "RTZ", "RNE"])),
            lambda: make("convert", part(FLOAT64 if sort == FLOAT32 else FLOAT32)),
            lambda: make("from_signed", part(BYTE)),
        ]
    return pick([*forms, lambda: make("ite", part(BOOL), part(), part())])()


def point(random):
    return {each: value(random, each.sort) for each in EVERY_VARIABLE}
