"""A question in terms of cars, and the question about decision.c that it stands for."""

import math
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from butfor._core.query.wording import listed
from butfor._core.results.case import Case, Question
from butfor._core.runtime.files import write_atomically
from butfor._examples.intersection.scene import (
    ACTIONS,
    CHOICES,
    DRIVERS,
    LIMITS,
    MAX_CARS,
    Action,
    Car,
    Part,
    Scene,
    input_name,
)

SOURCES, CASE = ("decision.c", "tables.h"), "case.toml"
MAX_VALUES = 50

_TITLES = {"arrived": "arrival"}
_CAR_WIDTH = 0.1  # as in decision.c: two cars whose centers are nearer than this overlap


def title(car: int, field: str) -> str:
    if field == "present":
        return f"car {car + 1}"
    return f"car {car + 1}'s {_TITLES.get(field, field)}"


def described(car: Car, varied: Collection[str] = ()) -> str:
    """Name every value of a car but those that vary, as in "(x 1.3, y 0.7, ...)"."""
    values = {name: "not yet" if value is None else _spelled(value) for name, value in car}
    fixed = (f"{_TITLES.get(k, k)} {value}" for k, value in values.items() if k not in varied)
    return f"({', '.join(fixed)})".replace("()", "(with nothing fixed)")


class Change(Part):
    """What stands in the place of one logged value: any of `values`, or `low` to `high`."""

    car: int = Field(ge=0, lt=MAX_CARS)
    field: Literal["x", "y", "angle", "speed", "acceleration", "arrived", "turn", "signal"]
    values: tuple[float | str, ...] = Field((), max_length=MAX_VALUES)
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        name, ends = title(self.car, self.field), (self.low, self.high)
        if self.field in CHOICES:
            if not self.values or ends != (None, None) or {*self.values} - {*CHOICES[self.field]}:
                raise ValueError(f"{name} needs one or more of: {', '.join(CHOICES[self.field])}")
            return self
        if ends.count(None) != (2 if self.values else 0):
            raise ValueError(f"{name} needs values, or else both ends of a range")
        least, most = LIMITS[self.field]
        for value in self.values or ends:
            if not isinstance(value, float) or not least <= value <= most:
                raise ValueError(f"{name} must be a number from {least} to {most}")
            if self.field == "arrived" and value % 1:
                raise ValueError(f"{name} must be a whole step")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"{name} has an empty range: {self.low:g} is above {self.high:g}")
        return self

    @property
    def assumption(self) -> str:
        name = input_name(self.car, self.field)
        if not self.values:
            return f"{_spelled(self.low)} <= {name} <= {_spelled(self.high)}"
        labels = CHOICES.get(self.field, ())
        codes = (labels.index(value) if value in labels else value for value in self.values)
        return f"{name} in [{', '.join(map(_spelled, codes))}]"

    @property
    def clause(self) -> str:
        values = listed([_spelled(value) for value in self.values], "or")
        span = f"from {_spelled(self.low)} to {_spelled(self.high)}"
        return f"{title(self.car, self.field)} were {values or span}"


class Query(Part):
    """Whether the first car did, would or might do `action`. `added` cars follow those logged."""

    moment: Scene
    kind: Literal["did", "would", "might"]
    action: Action
    changes: tuple[Change, ...] = ()
    added: tuple[Car, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        cars = (*self.moment.cars, *self.added)
        if len(cars) > MAX_CARS:
            raise ValueError(f"there is room for {MAX_CARS} cars")
        if self.kind == "did" and (self.changes or self.added):
            raise ValueError("a did question is about the log as it is, so it can change nothing")
        for change in self.changes:
            if change.car >= len(cars) or cars[change.car] is None:
                raise ValueError(f"car {change.car + 1} is not on the map at this step")
        fixed = {n: car for n, car in enumerate(cars) if car and not {"x", "y"} & self._varied(n)}
        for index in fixed.keys() & range(len(self.moment.cars), len(cars)):
            for other, car in fixed.items():
                gap = math.hypot(car.x - fixed[index].x, car.y - fixed[index].y)
                if other < index and gap < _CAR_WIDTH:
                    raise ValueError(f"car {index + 1} would be on top of car {other + 1}: move it")
        return self

    def _varied(self, car: int) -> set[str]:
        return {change.field for change in self.changes if change.car == car}

    @property
    def sentence(self) -> str:
        clauses = [
            f"car {index + 1} were on the road too {described(car, self._varied(index))}"
            for index, car in enumerate(self.added, len(self.moment.cars))
        ]
        clauses += [change.clause for change in self.changes]
        supposed = f"if {listed(clauses)}, " if clauses else ""
        driver = f"the {self.moment.driver} driver"
        always = " always" * (self.kind == "would")
        return f"At step {self.moment.step}, {supposed}{self.kind} {driver}{always} {self.action}?"

    def question(self, case: Case) -> Question:
        """Put the query to a case, whose own facts may be those of another moment or driver."""
        moment = self.moment
        facts = moment.model_copy(update={"cars": (*moment.cars, *self.added)}).facts()
        # An added car is a fact in all but its being there, so an answer shows that as a change.
        supposed = [input_name(len(moment.cars) + n, "present") for n in range(len(self.added))]
        facts |= dict.fromkeys(supposed, False)
        return Question(
            name=f"Step {moment.step}, {moment.driver} driver",
            description=self.sentence,
            kind=self.kind,
            vary=(*supposed, *(input_name(change.car, change.field) for change in self.changes)),
            assume=(*supposed, *(change.assumption for change in self.changes)),
            outcome=f"result == {self.action.upper()}",
            facts={name: value for name, value in facts.items() if value != case.facts[name]},
        )


def case_of(moment: Scene) -> Case:
    """Return a case about a moment, with no questions. It belongs beside SOURCES."""
    names = {"result": "the decision", "driver": "the driver", "step": "the step"}
    labels: dict[str, Any] = {"result": ACTIONS, "driver": DRIVERS}
    for car, fields in enumerate(moment.coded_cars()):
        names |= {input_name(car, field): title(car, field) for field in fields}
        labels |= {input_name(car, field): values for field, values in CHOICES.items()}
        labels[input_name(car, "present")] = ("absent", "on the road")
    described: Mapping[str, Any] = {"facts": moment.facts(), "names": names, "labels": labels}
    return Case(title="The intersection", subject=SOURCES[:1], entry="decide", **described)


def write_case(folder: Path, moment: Scene) -> Path:
    """Put the code and a case about a moment in a folder, and return the case file."""
    for name in SOURCES:
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    write_atomically(folder / CASE, case_of(moment).to_toml())
    return folder / CASE


def _spelled(value: object) -> str:
    return str(value).removesuffix(".0")
