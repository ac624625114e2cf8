"""What the page can have done: run a scene, read a question back, and ask it."""

import tomllib
from pathlib import Path

import butfor
from butfor._core.report.ask import Transcript
from butfor._core.results.ask import AskResult
from butfor._core.results.case import Case
from butfor._core.results.stored import read_report
from butfor._core.runtime.files import read_text, read_toml, validate, write_atomically
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.actions.transcript import extend_transcript
from butfor._core.web.workspace import Record
from butfor._examples.intersection.crash import CRASH, five_questions
from butfor._examples.intersection.queries import SOURCES, Query, case_of
from butfor._examples.intersection.scene import CHOICES, LIMITS, MAX_CARS, Scene
from butfor._examples.intersection.simulator import FOLDER, OBSERVATIONS, Log, check_extra, simulate

_CASE = "first-moment.toml"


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


def ask(context: ActionContext, given: Query) -> list[Record]:
    write_case(context.folder, given.moment)
    path = context.file(_CASE)
    question = given.question(validate(Case, read_toml(path), path))
    asked = butfor.ask(path, [question], untrusted=not context.trust, progress=context.progress)
    extend_transcript(context, asked)
    return exchanges(context, Arguments())


def write_case(folder: Path, moment: Scene) -> Path:
    """Put the code and a case in a folder.

    The first moment that is asked about stays the case's own. A later question carries the facts
    in which its moment differs, so that one transcript holds every step, scene and driver.
    """
    for name in SOURCES:
        write_atomically(folder / name, read_text(FOLDER / name))
    if not (path := folder / _CASE).exists():
        write_atomically(path, case_of(moment).to_toml())
    return path


def exchanges(context: ActionContext, given: Arguments) -> list[Record]:
    """Return each question so far with its answer, its logged moment, and its scenario."""
    if not (stored := context.output("transcript.json")).exists():
        return []
    result = read_report(stored, AskResult)
    case = Case.model_validate(tomllib.loads(result.cases[0].toml))
    words, found = Transcript(result.cases[0], []), []
    for question, answer in zip(case.questions, result.answers, strict=True):
        scenario = answer.scenario or {}
        changed = [
            (words.name(name), words.value(name, logged), words.value(name, scenario[name]))
            for name, logged in answer.changed.items()
        ]
        found.append(
            {
                "question": answer.description,
                "answer": answer.answer,
                "verdict": words.verdict(answer),
                "moment": Scene.from_facts(case.facts | question.facts),
                "scenario": Scene.from_facts(scenario) if scenario else None,
                "changed": changed,
                "seconds": answer.seconds,
            }
        )
    return found


ACTIONS = {
    "describe": describe,
    "run": run,
    "read_back": read_back,
    "ask": ask,
    "exchanges": exchanges,
}
