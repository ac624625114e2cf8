"""The intersection's simulator, its trained drivers, and the questions about its crash."""

import math
import random
import sys
from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import linprog

import butfor
from butfor._core.errors import InputError
from butfor._core.runtime.progress import silent
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._examples.intersection import actions, training
from butfor._examples.intersection.crash import CRASH, five_questions
from butfor._examples.intersection.queries import Query, case_of, write_case
from butfor._examples.intersection.scene import DRIVERS, Car, Scene
from butfor._examples.intersection.simulator import FOLDER, simulate

CENTER, LANE = 1.4625, 0.125
EXPECTED = {
    "defensive": "no yes no yes yes",
    "standard": "yes yes no yes yes",
    "reckless": "yes no no no no",
    "pathological": "yes no yes yes no",
    "ideal": "yes yes no yes yes",
}


def in_lane(angle, before, **more):
    """A car with a heading, so far before the center."""
    east, south = math.sin(math.radians(angle)), -math.cos(math.radians(angle))
    x, y = CENTER - before * east - LANE * south, CENTER - before * south + LANE * east
    return Car(x=round(x, 4), y=round(y, 4), angle=angle, **more)


def seen(*cars):
    return set(simulate(Scene(step=10, cars=cars)).moments[0].seen)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    path, case = write_case(tmp_path_factory.mktemp("case"), CRASH), case_of(CRASH)
    return lambda queries: butfor.ask(path, [each.question(case) for each in queries]).answers


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ActionContext({}, False, silent)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_five_questions_have_the_answers_of_the_original(answers, driver):
    queries = list(five_questions(driver).values())
    said = [each.answer for each in answers(queries)]
    assert said == EXPECTED[driver].split()
    opposite = [each.model_copy(update={"kind": "would", "action": "move"}) for each in queries[1:]]
    assert [each.answer for each in answers(opposite)] == [
        {"yes": "no", "no": "yes"}[each] for each in said[1:]
    ]


def test_training_reproduces_the_tables():
    assert training.tables() == (FOLDER / "tables.h").read_text()
    assert training.tables(1, 20).splitlines()[1:] != training.tables(2, 20).splitlines()[1:]


def test_only_the_defensive_driver_avoids_the_crash():
    endings = {each: simulate(CRASH.model_copy(update={"driver": each})).ending for each in DRIVERS}
    assert endings == dict.fromkeys(DRIVERS, "crashed") | {"defensive": "finished"}


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_questioned_code_decides_as_the_log_says(answers, driver):
    queue = in_lane(0, 0.9), in_lane(0, 0.5, speed=0), in_lane(90, 0.7, turn="left", signal="left")
    standoff = in_lane(0, 0.6), in_lane(90, 0.6)
    logs = [simulate(Scene(driver=driver, cars=cars)).moments for cars in (queue, standoff)]
    pairs = [pair for log in logs for pair in pairwise(log) if pair[0].action != pair[1].action]
    turning = [each for pair in pairs[:4] for each in pair]
    chosen = [*turning, *logs[0][::50]]
    queries = [Query(moment=each.scene, kind="did", action=each.action) for each in chosen]
    assert turning
    assert {each.answer for each in answers(queries)} == {"yes"}


def test_a_run_goes_on_alike_from_any_logged_moment():
    cars = (
        in_lane(0, 0.8, turn="left", signal="left"),
        in_lane(180, 0.6, turn="right", signal="right"),
    )
    log = simulate(Scene(cars=cars))
    assert (log.ending, log.moments[-1].scene.cars[1]) == ("finished", None)
    for start in range(0, len(log.moments), 17):
        assert simulate(log.moments[start].scene).moments == log.moments[start:]


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
@pytest.mark.parametrize(("turn", "degrees"), [("straight", 0), ("left", -90), ("right", 90)])
def test_a_car_leaves_in_the_lane_that_it_turns_into(angle, turn, degrees):
    log = simulate(Scene(driver="ideal", cars=(in_lane(angle, 1, turn=turn),)))
    last, end = log.moments[-1].scene.cars[0], in_lane((angle + degrees) % 360, -1.455)
    assert log.ending == "finished"
    assert (last.x, last.y) == pytest.approx((end.x, end.y), abs=0.01)


def test_a_run_ends_off_the_road_or_when_time_is_up():
    assert simulate(Scene(cars=(Car(x=0.3, y=0.3, angle=0),))).ending == "left the road"
    assert simulate(Scene(cars=(in_lane(0, 1, acceleration=-1),))).ending == "timed out"
    with pytest.raises(InputError, match="must start by step"):
        simulate(Scene(step=10**6, cars=CRASH.cars))


def test_cars_crash_exactly_when_their_rectangles_share_a_point():
    draws, outcomes = random.Random(0), []
    for _ in range(60):
        cars = [
            Car(
                x=draws.uniform(1.3, 1.6), y=draws.uniform(1.3, 1.6), angle=draws.uniform(-360, 360)
            )
            for _ in range(2)
        ]
        sides, limits = [], []
        for car in cars:
            for quarter, half in enumerate((0.09, 0.05, 0.09, 0.05)):
                angle = math.radians(car.angle + 90 * quarter)
                sides.append(np.array([math.sin(angle), -math.cos(angle)]))
                limits.append(sides[-1] @ (car.x, car.y) + half)
        outcomes.append(linprog([0, 0], sides, limits).success)
        assert (len(simulate(Scene(cars=cars)).moments) == 1) == outcomes[-1]
    assert 10 < sum(outcomes) < 50


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_right_of_way_goes_to_a_car_inside_then_the_earliest_then_the_one_on_the_right(angle):
    own = in_lane(angle, 0.4, arrived=5)

    def yields_to(side, before, arrived):
        other = in_lane((angle + {"left": 90, "right": 270}[side]) % 360, before, arrived=arrived)
        return "has right of way" not in seen(own, other)

    assert yields_to("left", 0.2, 9)
    assert yields_to("left", 0.4, 4)
    assert not yields_to("right", 0.4, 6)
    assert yields_to("right", 0.4, 5)
    assert not yields_to("left", 0.4, 5)


def test_safety_rests_on_what_others_signal_and_not_on_where_they_go():
    own = in_lane(0, 0.4, arrived=5)
    for turn in ("straight", "left", "right"):
        safe = [
            "safe to enter" in seen(own, in_lane(90, 0.4, arrived=1, turn=turn, signal=signal))
            for signal in ("none", "left", "right")
        ]
        assert safe == [False, False, True]


def test_tailgating_is_within_two_and_a_half_lengths():
    assert "tailgating" in seen(in_lane(0, 1.2), in_lane(0, 0.76))
    assert "tailgating" not in seen(in_lane(0, 1.2), in_lane(0, 0.74))
    assert "tailgating" not in seen(in_lane(0, 0.76), in_lane(0, 1.2))


def test_the_ideal_driver_waits_a_hundred_steps_at_most():
    parked = in_lane(90, 0.25, speed=0, acceleration=0, arrived=0)
    log = simulate(Scene(driver="ideal", step=1, cars=(in_lane(0, 0.4, speed=0), parked)))
    assert next(each.scene.step for each in log.moments if each.action == "move") == 102


def test_an_answer_holds_its_scenario_and_every_assumption(context):
    query = list(five_questions().values())[4]
    answer = actions.ask(context, actions.Asked(scene=CRASH, query=query))
    assert ("car 3", "absent", "on the road") in answer["changed"]
    assert simulate(answer["scenario"]).moments[0].action == "stop"
    fixed = "x 1.338, angle 180, speed 0.3, acceleration 0.9, turn straight, signal none"
    assert f"car 3 were on the road too ({fixed}, arrival not yet)" in answer["asked"][0]["text"]


def test_a_supposed_car_cannot_stand_on_another():
    with pytest.raises(ValidationError, match="car 3 would be on top of car 2"):
        Query(moment=CRASH, kind="might", action="stop", added=[CRASH.cars[1]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"car": 3, "field": "x", "values": [1]}, "car 4 is not on the map"),
        ({"car": 1, "field": "x", "low": 1}, "both ends of a range"),
        ({"car": 1, "field": "x", "values": ["1 or True"]}, "must be a number from 0 to 2.925"),
        ({"car": 1, "field": "speed", "low": 0, "high": 9}, "must be a number from 0 to 1"),
        ({"car": 1, "field": "x", "low": 2, "high": 1}, "empty range: 2 is above 1"),
        ({"car": 1, "field": "arrived", "values": [1.5]}, "must be a whole step"),
        ({"car": 1, "field": "signal", "values": ["straight"]}, "none, left, right"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(change, message):
    with pytest.raises(ValidationError, match=message):
        Query(moment=CRASH, kind="might", action="stop", changes=[change])


@pytest.mark.parametrize("module", ["wasmtime", "ziglang", "elftools"])
def test_without_the_c_extra_it_says_how_to_install_it(context, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install .*\[c\]"):
        actions.describe(context, Arguments())
