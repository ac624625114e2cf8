"""The strategies, and how one plugs in.

Strategy NAME is the module `search.NAME`, with a function `run(tester: Tester) -> bool`. It hands
individuals to `tester.check`, which counts them and keeps the witnesses, until that raises `Spent`.
If it first runs out of things to try, it returns: true only if it has proved that nobody in the
domain has a witness. Its random choices come from `tester.rng`.
"""

from collections.abc import Callable
from importlib import import_module

from butfor._core.errors import InputError, suggest
from butfor._core.results.search import Ending
from butfor._core.search.oracle import Spent
from butfor._core.search.tester import Tester

NAMES = ("auto", "sg", "themis", "concolic", "dual")

Strategy = Callable[[Tester], bool]


def strategy_named(name: str) -> Strategy:
    if name not in NAMES:
        raise InputError(f"There is no strategy {name!r}. {suggest(name, NAMES)}")
    strategy: Strategy = import_module(f"{__package__}.{name}").run
    return strategy


def run_to_end(strategy: Strategy, tester: Tester) -> Ending:
    """Run a strategy, and say why it stopped."""
    try:
        with tester.budget.ending_on_error():
            return "proved" if strategy(tester) and not tester.finds else "finished"
    except Spent as spent:
        return spent.reason
    return "interrupt"
