"""Shortcuts for questioning source text, and for reading formulas at a point."""

import platform
import shutil
import textwrap

import pytest

import butfor
from butfor._core.programs.subject import stop_at
from butfor._core.smt.evaluation import Plan

needs_x86_linux = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64") or not shutil.which("cc"),
    reason="needs a C compiler for x86-64 Linux",
)


def write(folder, name, text):
    (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder / name


def question(kind, outcome=None, vary=(), assume=(), **more):
    return butfor.Question(kind=kind, outcome=outcome, vary=vary, assume=assume, **more)


def answers(subject, facts, *questions, entry="f", **options):
    return butfor.ask(subject, questions, entry=entry, facts=facts, **options).answers


def verdicts(subject, facts, *questions, **options):
    return [each.answer for each in answers(subject, facts, *questions, **options)]


class Formulas:
    """What a subject's formulas say of each input, with no run and no solver."""

    def __init__(self, behavior):
        self.behavior = behavior
        self._plans = {name: Plan(each.term) for name, each in behavior.outputs.items()}

    def at(self, point):
        """Return the outputs, or the stop."""
        if stop := stop_at(self.behavior, point):
            return stop
        return {
            name: self.behavior.outputs[name].type.plain(
                plan.at({v: point.get(v, 0) for v in plan.variables})
            )
            for name, plan in self._plans.items()
        }
