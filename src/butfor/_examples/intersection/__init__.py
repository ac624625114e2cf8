"""Cars at an intersection: a simulator, decision code in C, and five drivers to question.

`decision.c` is what is questioned. It reduces the world to ten booleans, which index a Q-table in
`tables.h` for four drivers; the ideal one is a rule. `learning.c` has their rewards, and `training`
with seed 0 writes the shipped tables, byte for byte. `simulator.c` includes `decision.c`. Its build
is optimized and the questioned one is not, but neither fuses or reorders arithmetic.
"""

from pathlib import Path

from butfor._core.web.kinds.kind import Job, Kind

_ACTIONS = f"{__name__}.actions"

KIND = Kind(
    "A crash at an intersection",
    "Nothing yet",
    "Try a worked example. Was the driver's code misled, reckless, or out to crash?",
    {"ask": Job("Question", "Ask", f"{_ACTIONS}:ask")},
    {name: f"{_ACTIONS}:{name}" for name in ("describe", "run", "read_back")},
    Path(__file__).with_name("static"),
)
