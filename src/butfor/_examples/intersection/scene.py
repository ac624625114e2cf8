"""The cars at one moment, as the page, the simulator and the questions all know them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

# Each of these lists its values in the order of an enum in decision.c.
Action = Literal["stop", "move"]
Driver = Literal["defensive", "standard", "reckless", "pathological", "ideal"]
Turn = Literal["straight", "left", "right"]
Signal = Literal["none", "left", "right"]

ACTIONS: tuple[Action, ...] = get_args(Action)
DRIVERS: tuple[Driver, ...] = get_args(Driver)
CHOICES: dict[str, tuple[str, ...]] = {"turn": get_args(Turn), "signal": get_args(Signal)}

MAX_CARS = 5
MAX_STEP = 10**6
LIMITS: dict[str, tuple[float, float]] = {
    "x": (0, 2.925),
    "y": (0, 2.925),
    "angle": (-360, 360),
    "speed": (0, 1),
    "acceleration": (-3, 3),
    "arrived": (0, MAX_STEP),
}

_NOT_YET = -1


def _limited(name: str) -> Any:
    return Field(ge=LIMITS[name][0], le=LIMITS[name][1])


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Car(Part):
    x: Annotated[float, _limited("x")]
    y: Annotated[float, _limited("y")]
    angle: Annotated[float, _limited("angle")]
    speed: Annotated[float, _limited("speed")] = 0.3
    acceleration: Annotated[float, _limited("acceleration")] = 0.9
    turn: Turn = "straight"
    signal: Signal = "none"
    arrived: Annotated[int, _limited("arrived")] | None = None

    def coded(self) -> dict[str, Any]:
        """Return the fields of `struct Car`."""
        codes = {name: values.index(getattr(self, name)) for name, values in CHOICES.items()}
        arrived = _NOT_YET if self.arrived is None else self.arrived
        return {"present": True, **self.model_dump(), **codes, "arrived": arrived}

    @classmethod
    def decoded(cls, fields: Mapping[str, Any]) -> Self | None:
        if not fields["present"]:
            return None
        given = {name: fields[name] for name in cls.model_fields}
        given |= {name: values[fields[name]] for name, values in CHOICES.items()}
        return cls(**given | {"arrived": None if fields["arrived"] < 0 else fields["arrived"]})


_ABSENT = Car(x=0, y=0, angle=0, speed=0, acceleration=0).coded() | {"present": False}


class Scene(Part):
    """The first car is the one that is questioned. A car that has left the map is None."""

    driver: Driver = "standard"
    step: int = Field(0, ge=0, le=MAX_STEP)
    cars: tuple[Car | None, ...] = Field(min_length=1, max_length=MAX_CARS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cars[0] is None:
            raise ValueError("needs the first car, which is the one that is questioned")
        return self

    def coded_cars(self) -> list[dict[str, Any]]:
        cars = [car.coded() if car else _ABSENT for car in self.cars]
        return cars + [_ABSENT] * (MAX_CARS - len(cars))

    def facts(self) -> dict[str, Any]:
        """Return the arguments of `decide`, under the names that a case file gives them."""
        facts = {"driver": DRIVERS.index(self.driver), "step": self.step}
        for index, car in enumerate(self.coded_cars()):
            facts |= {input_name(index, name): value for name, value in car.items()}
        return facts

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Self:
        cars = tuple(
            Car.decoded({name: facts[input_name(index, name)] for name in _ABSENT})
            for index in range(MAX_CARS)
        )
        return cls(driver=DRIVERS[facts["driver"]], step=facts["step"], cars=cars)


def input_name(car: int, field: str) -> str:
    return f"cars[{car}].{field}"
