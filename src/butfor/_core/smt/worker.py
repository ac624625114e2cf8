"""The solver's own process, which can be ended when a solver overruns its time limit.

It reads one JSON request a line, and writes one reply a line. It imports nothing from butfor, so
that it starts quickly.
"""

import json
import re
import sys
from importlib.util import find_spec
from typing import Any

MAX_MEGABYTES = 4096

# The status, and the value of each symbol as text: binary digits, a fraction, True or False.
Reply = tuple[str, dict[str, str]]


def with_bitwuzla(script: str, milliseconds: int) -> Reply:
    import bitwuzla

    options = bitwuzla.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, True)
    options.set(bitwuzla.Option.TIME_LIMIT_PER, milliseconds)
    options.set(bitwuzla.Option.MEMORY_LIMIT, MAX_MEGABYTES)
    parser = bitwuzla.Parser(bitwuzla.TermManager(), options)
    parser.parse(script, True, False)
    solver = parser.bitwuzla()
    status = str(solver.check_sat())
    values = {}
    for symbol in parser.get_declared_funs() if status == "sat" else ():
        if not symbol.sort().is_fun():
            value = solver.get_value(symbol).value(2)
            text = str(value) if isinstance(value, bool) else "".join(value)
            values[symbol.symbol().strip("|")] = text
    return status, values


def with_z3(script: str, milliseconds: int) -> Reply:
    import z3

    z3.set_param("memory_max_size", MAX_MEGABYTES)
    solver = z3.Solver(ctx=z3.Context())  # a fresh context, so that no answer depends on the last
    solver.set(timeout=milliseconds)
    solver.from_string(script)
    status = str(solver.check())
    if status != "sat":
        return status, {}
    model = solver.model()

    def text(value: Any) -> str:
        if z3.is_fp(value):
            if value.isNaN():
                return "0" + "1" * int(value.ebits() + 1) + "0" * int(value.sbits() - 2)
            value = z3.simplify(z3.fpToIEEEBV(value, value.ctx))
        if z3.is_bv(value):
            return str(value.as_binary_string())
        return str(z3.is_true(value) if z3.is_bool(value) else value.as_string())

    # The model also lists the script's own definitions, whose names have a "!".
    inputs = [decl for decl in model.decls() if not re.fullmatch(r".*![0-9]+", decl.name())]
    return status, {symbol.name(): text(model.eval(symbol(), True)) for symbol in inputs}


def serve() -> None:
    for line in sys.stdin:
        backend, script, milliseconds = json.loads(line)
        use_bitwuzla = backend == "bitwuzla" and find_spec("bitwuzla") is not None
        try:
            reply = (with_bitwuzla if use_bitwuzla else with_z3)(script, milliseconds)
        except Exception as error:  # whatever stops a solver leaves the question open
            reply = (f"the solver failed: {error}", {})
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
