"""Cars at an intersection: a simulator, decision code in C, and five drivers to question.

`decision.c` is what is questioned. It reduces the world to ten booleans, which index a Q-table in
`tables.h` for four drivers; the ideal one is a rule. `learning.c` has their rewards, and `training`
with seed 0 writes the shipped tables, byte for byte. `simulator.c` includes `decision.c`. Its build
is optimized and the questioned one is not, but neither fuses or reorders arithmetic.
"""

TITLE = "A crash at an intersection"
SUMMARY = (
    "A worked example. Place cars, run them, and question the driver's code: "
    "was it misled, reckless, or out to crash?"
)
