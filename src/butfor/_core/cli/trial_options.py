"""The arguments that say what a network is tested on, which locate and repair share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Network = Annotated[
    str, Argument(metavar="MODEL", help="A Keras or ONNX network.", show_default=False)
]
Inputs = Annotated[
    Path | None, Option(metavar="X.npy", help="The tests' inputs, in place of a table.")
]
Targets = Annotated[
    Path | None, Option(metavar="Y.npy", help="Their classes (indices or one-hot) or values.")
]
Task = Annotated[
    str | None, Option(metavar="class|regression", help="Guessed from the targets if left out.")
]
Delta = Annotated[
    float | None, Option(metavar="D", help="How far a regression may be off; 0.001 by default.")
]
Protected = Annotated[
    str | None, Option(metavar="A[,B]", help="Take witnesses for these features as the fault.")
]
Seconds = Annotated[
    float | None, Option(min=0, metavar="N", help="The time budget; none by default.")
]
