"""The crash that the example is about, and five questions that tell its explanations apart."""

from typing import Any

from butfor._examples.intersection.queries import Change, Query
from butfor._examples.intersection.scene import CHOICES, Car, Driver, Scene

# The second car is in the junction first. It signals right, and goes straight on.
CRASH = Scene(
    step=76,
    cars=(
        Car(x=1.585, y=1.841, angle=0, arrived=76),
        Car(x=1.376, y=1.589, angle=90, speed=0.2, signal="right", arrived=42),
    ),
)

_ANY_SIGNAL = Change(car=1, field="signal", values=CHOICES["signal"])
_QUESTIONS: dict[str, dict[str, Any]] = {
    "Did it move?": {"kind": "did", "action": "move"},
    "With any signal from the other car, might it stop?": {"changes": (_ANY_SIGNAL,)},
    "It arrived first, and the other waits with no signal: might it stop?": {
        "changes": (
            Change(car=0, field="arrived", values=(41,)),
            Change(car=1, field="x", low=1.0, high=1.15),
            Change(car=1, field="signal", values=("none",)),
        )
    },
    "Any signal, and x from 1.0 to 1.5: might it stop?": {
        "changes": (_ANY_SIGNAL, Change(car=1, field="x", low=1.0, high=1.5))
    },
    "Any signal, and a distant third car: might it stop?": {
        "changes": (_ANY_SIGNAL, Change(car=2, field="y", low=0.1, high=0.7)),
        "added": (Car(x=1.338, y=0.7, angle=180),),
    },
}


def five_questions(driver: Driver = "standard") -> dict[str, Query]:
    moment = CRASH.model_copy(update={"driver": driver})
    return {
        name: Query.model_validate({"moment": moment, "kind": "might", "action": "stop", **given})
        for name, given in _QUESTIONS.items()
    }
