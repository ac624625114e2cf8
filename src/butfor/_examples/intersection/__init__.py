"""Cars at an intersection: a simulator, decision code in C, and five drivers to question."""

TITLE = "A crash at an intersection"
SUMMARY = (
    "A worked example. Place cars, run them, and question the driver's code: "
    "was it misled, reckless, or out to crash?"
)
