"""Compares the formulas of random C programs with the native program, and with wasmtime."""

from collections import Counter
from random import Random

from butfor._core.programs.c.compiler import Build
from butfor._core.programs.c.subject import CSubject
from butfor._core.programs.subject import Cause, Stop
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.solver import solve
from butfor._core.smt.terms import TRUE, constant, variable
from tests.programs import random_c
from tests.programs.subjects import Formulas, write


def compare(folder, seeds, trials):
    """Assert that all agree, and count the runs of each kind."""
    path = write(folder, "random.c", random_c.source(seeds))
    native, subject = random_c.native(path), CSubject(Build((path,), "f"), {}, Budget())
    types = {name: subject.inputs[name].type for name in random_c.PARAMETERS}
    free = {name: variable(name, each.sort) for name, each in types.items()}
    counts = Counter()
    for seed in seeds:
        which = {"which": constant(seed, subject.inputs["which"].type.sort)}
        behavior = subject.encode({**which, **free}, TRUE, (), Budget(60))
        formulas, random = Formulas(behavior), Random(seed)
        for trial in range(trials):
            values = random_c.inputs(random)
            fixed = {
                name: constant(types[name].code(v), types[name].sort) for name, v in values.items()
            }
            found = formulas.at({free[name]: each.detail for name, each in fixed.items()})
            run = subject.run({**which, **fixed}, (), Budget(60))
            if isinstance(found, Stop):
                assert found.cause is Cause.UNDEFINED, (seed, found)
                assert list(map(str, run.stops)) == [str(found)], (seed, values)
                counts["undefined"] += 1
                continue
            assert repr(found) == repr(native(seed, values)), (seed, values)
            assert repr(found) == repr({name: each.plain for name, each in run.outputs.items()})
            counts["equal"] += 1
            if trial == 0:  # the solver reads the formula as we do
                same = (
                    f.equal(each.term, run.outputs[n].term) for n, each in behavior.outputs.items()
                )
                pinned = (f.equal(free[name], each) for name, each in fixed.items())
                assert (
                    solve(f.both(*pinned, f.negate(f.all_of(same))), Budget(60)).status == "unsat"
                ), (seed, values)
                counts["solved"] += 1
    return counts
