"""What the page can have done: run a scene, read a question back, and ask it."""

import hashlib

import butfor
from butfor._core.report.ask import Transcript
from butfor._core.runtime.files import read_text
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.forms import Record
from butfor._examples.intersection.crash import CRASH, five_questions
from butfor._examples.intersection.queries import CASE, SOURCES, Query, case_of, described
from butfor._examples.intersection.scene import CHOICES, LIMITS, MAX_CARS, Scene
from butfor._examples.intersection.simulator import FOLDER, OBSERVATIONS, Log, check_extra, simulate


class Asked(Arguments):
    scene: Scene  # from which the log was run
    query: Query


def describe(context: ActionContext, given: Arguments) -> Record:
    """Return what the page must know before it shows anything."""
    check_extra()
    return {
        "mostCars": MAX_CARS,
        "limits": LIMITS,
        "choices": CHOICES,
        "observations": OBSERVATIONS,
        "sources": SOURCES,
        "crash": CRASH,
        "questions": five_questions(),
    }


def run(context: ActionContext, given: Scene) -> Log:
    return simulate(given)


def read_back(context: ActionContext, given: Query) -> str:
    return given.sentence


def ask(context: ActionContext, given: Asked) -> Record:
    """Ask about one moment, which is the case's own, and return what the page shows of that."""
    query, case = given.query, case_of(given.query.moment)
    code = [context.write(name, read_text(FOLDER / name)) for name in SOURCES]
    case = case.model_copy(update={"questions": (query.question(case),)})
    file = context.write(CASE, case.to_toml())
    result = butfor.ask(file, untrusted=True, progress=context.progress)
    (answer,), words = result.answers, Transcript(result.cases[0], [])
    scenario = answer.scenario or {}
    cars = [f"car {n} {described(car)}" for n, car in enumerate(given.scene.cars, 1) if car]
    identity = "".join([*cars, *map(read_text, code)])
    return context.publish(result) | {
        "headline": words.verdict(answer),
        "asked": [
            {"label": "Question", "text": query.sentence},
            {"label": "Scene at the start", "text": "; ".join(cars)},
        ],
        "case": hashlib.sha256(identity.encode()).hexdigest()[:8],
        "answer": answer.answer,
        "cars": given.scene.cars,
        "moment": query.moment,
        "scenario": Scene.from_facts(scenario) if scenario else None,
        "changed": [
            (words.name(name), words.value(name, logged), words.value(name, scenario[name]))
            for name, logged in answer.changed.items()
        ],
        "seconds": answer.seconds,
    }
