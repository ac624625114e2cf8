"""A rule in C, C++ or Python as a model: a function that takes a person's features one by one."""

import ast
import dataclasses
import inspect
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from butfor._core.errors import InputError, NoDecisionError, abridge
from butfor._core.formats.opened import Opened
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Tensor
from butfor._core.graph.opaque import Function, OpaqueModel
from butfor._core.programs import numbers
from butfor._core.programs.c.compiler import Build
from butfor._core.programs.features import is_code, term_of, type_of
from butfor._core.programs.naming import NAMED, is_compiled
from butfor._core.programs.scalar import Plain, Scalar, Typed
from butfor._core.programs.subject import RESULT, Cause, Mention, Subject
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import read_text
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FLOAT64, Term, constant
from butfor._core.space.schema import Feature, Floats, Rows, Schema
from butfor._core.space.tables.spelling import name_key

MAX_SECONDS_FOR_A_RUN = 5

_SCALARS = ("int", "float", "bool", "str")
_RUNS_LOOKED_INTO = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleModel(OpaqueModel):
    """To every engine it is a function of rows; `prove` can also have its formulas."""

    is_code: ClassVar[bool] = True

    subject: Subject
    wiring: Mapping[str, Feature]  # the feature that feeds each input
    codes: Mapping[str, list[Any]]  # for an input that a category feeds, its code for each value

    def inputs(self, features: Mapping[str, Term]) -> dict[str, Term]:
        """Return the rule's inputs, given a term for each feature."""
        return {
            name: _converted(
                feature,
                features[feature.name],
                self.subject.inputs[name].type,
                self.codes.get(name),
            )
            for name, feature in self.wiring.items()
        }

    def inputs_of(self, row: Floats) -> dict[str, Term]:
        pairs = zip(self.schema.features, row.tolist(), strict=True)
        return self.inputs({feature.name: term_of(feature, code) for feature, code in pairs})

    @cached_property
    def _runs(self) -> Iterator[int]:
        return count()

    def _call(self, function: Function, rows: Rows) -> Tensor:
        return super()._call(self._run, rows)

    def _run(self, rows: Rows) -> Any:
        results = []
        for row in rows:
            # The first runs also look for what only formulas show, such as uninitialized memory.
            call = self.subject.replay if next(self._runs) < _RUNS_LOOKED_INTO else self.subject.run
            run = call(self.inputs_of(row), (), Budget(MAX_SECONDS_FOR_A_RUN))
            if run.stops or RESULT not in run.outputs:
                why = run.stops[0] if run.stops else "its result is not one value"
                is_open = run.stops and run.stops[0].cause is not Cause.CRASH
                raise (NoDecisionError if is_open else InputError)(
                    f"{self.name} gives no decision for {self.schema.individual(row)}: {why}."
                )
            results.append(self._named(run.outputs[RESULT]))
        return np.array(results, dtype=object)

    def _named(self, result: Typed) -> Plain:
        """Give an enumerator by its name, unless the schema lists classes and that is none."""
        label = result.type.labels.get(result.plain) if result.type.kind == "int" else None  # type: ignore[arg-type]
        listed = self.schema.decision.classes
        return label if label is not None and (not listed or label in listed) else result.plain


def open_rule(source: object) -> Opened | None:
    """Open "file.c:name", or a Python function of features. Return None for any other model."""
    match = NAMED.fullmatch(os.fspath(source)) if isinstance(source, str | os.PathLike) else None
    path, entry = (Path(match[1]), match[2]) if match else (Path(), "")
    if isinstance(source, str | os.PathLike) and is_compiled(Path(source)):
        raise InputError(f"{source}: name the function too, as in {source}:decide.")
    in_python = (
        _takes_features(source)
        if not match
        else path.suffix == ".py" and _defines_a_rule(path, entry)
    )
    if not (in_python or is_compiled(path)):
        return None
    name = str(source) if match else getattr(source, "__name__", "the rule")

    def bind(schema: Schema) -> RuleModel:
        named = {feature.name: _example(feature) for feature in schema.features}
        subject: Subject
        if in_python:
            from butfor._core.programs.python.subject import PythonSubject

            from_file = PythonSubject.from_file
            subject = from_file(path, entry, named) if match else PythonSubject(source, named)
        else:
            from butfor._core.programs.c.subject import CSubject

            subject = CSubject(Build((path,), entry), named, Budget())
        wiring, codes = _wiring(subject, schema, in_python=in_python)
        return RuleModel(
            name=name, schema=schema, rule=Threshold(), named_classes=schema.decision.classes,
            function=len, arrange=np.asarray, reason="it is code, whose rate is only estimated",
            subject=subject, wiring=wiring, codes=codes, remote=True,
        )  # fmt: skip

    return Opened(name, bind)


def _takes_features(function: object) -> bool:
    """Tell a rule from a model's function, which takes one argument: a table."""
    if not inspect.isfunction(function):
        return False
    needed = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    hint = needed[0].annotation if needed else None
    hint = function.__globals__.get(hint, hint) if isinstance(hint, str) else hint
    return (
        len(needed) > 1
        or dataclasses.is_dataclass(hint)
        or hasattr(hint, "_fields")
        or getattr(hint, "__name__", hint) in _SCALARS
    )


def _defines_a_rule(path: Path, entry: str) -> bool:
    """Do as `_takes_features`, from the text: importing a model's file twice could take long."""
    try:
        body = ast.parse(read_text(path)).body
    except (SyntaxError, ValueError, RecursionError):
        return False  # the import names the fault
    classes = {node.name for node in body if isinstance(node, ast.ClassDef)}
    for node in body:
        if isinstance(node, ast.FunctionDef) and node.name == entry:
            given = [*node.args.posonlyargs, *node.args.args]
            needed = given[: len(given) - len(node.args.defaults)] + node.args.kwonlyargs * (
                not given
            )
            hint = needed[0].annotation if needed else None
            return len(needed) > 1 or (
                hint is not None and ast.unparse(hint).strip("'") in (*classes, *_SCALARS)
            )
    return entry.partition(".")[0] in classes and "." in entry


def _example(feature: Feature) -> Mention:
    """Return what shows a rule the type of a feature, where its code does not."""
    if feature.values and isinstance(feature.values[0], str):
        texts = tuple(map(str, feature.values))
        return Mention(max(texts, key=lambda text: len(text.encode())), texts, closed=True)
    if feature.values:
        return Mention(feature.values[0])
    return Mention(0 if feature.discrete and not feature.missing else 0.0)


def _wiring(
    subject: Subject, schema: Schema, *, in_python: bool
) -> tuple[dict[str, Feature], dict[str, list[Any]]]:
    """Match inputs to features by name: applicant.age is fed by "applicant.age", or by "age"."""
    features = {name_key(feature.name): feature for feature in schema.features if feature.input}
    texts = () if in_python else (file.read_text("utf-8", "replace") for file in subject.files)
    letters = {letter for text in texts for letter in re.findall(r"'([A-Za-z])'", text)}

    def feeding(name: str) -> Feature | None:
        return features.get(name_key(name)) or features.get(name_key(name.rpartition(".")[2]))

    wiring, codes = {}, {}
    for name, one in subject.inputs.items():
        whole = name.rpartition("[")[0]
        spelled = None if feeding(name) or not subject.holds_text(whole) else feeding(whole)
        feature = spelled or feeding(name)
        if feature is None and one.initial is None:
            raise InputError(
                f"{subject.name} takes {name}, which is none of {abridge(schema.names)}."
            )
        if feature is None or (one.initial is not None and name.isupper() and name != feature.name):
            continue
        wiring[name] = feature
        try:
            if spelled:
                codes[name] = [text[name] for text in _strings(feature, whole, subject)]
            elif feature.values:
                codes[name] = _characters(feature, one.type, letters) or _category_codes(
                    feature, one.type
                )
            else:
                _check_range(feature, one.type)
        except InputError as error:
            raise InputError(
                f"The feature {feature.name!r} does not fit {subject.name}: {name} {error}"
            ) from None
    return wiring, codes


def _check_range(feature: Feature, target: Scalar) -> None:
    if target.kind == "label" or (target.kind != "float" and not feature.discrete):
        raise InputError(f"is of type {target.name}, which cannot hold its numbers.")
    every = target.closed and feature.size is not None and feature.size <= len(target.labels) + 1
    ends = range(int(feature.low), int(feature.high) + 1) if every else (feature.low, feature.high)
    if target.closed and not every:
        raise InputError(f"is of type {target.name}, which has fewer values.")
    for value in (*ends, *[math.nan if target.kind == "float" else None] * feature.missing):
        target.code(value)


def _strings(feature: Feature, name: str, subject: Subject) -> list[dict[str, Any]]:
    """Return the characters of a C string for each value of a category."""
    if feature.missing or not feature.values:
        raise InputError("is part of a string, which needs a category that is never missing.")
    return [subject.coded({name: str(value)}, "is too short") for value in feature.values]


def _characters(feature: Feature, target: Scalar, letters: set[str]) -> list[Any] | None:
    """Return a category's letters, for C that compares with 'F'. It would never meet a position."""
    words = [value for value in feature.values if isinstance(value, str) and value[:1].isalpha()]
    if target.kind != "int" or target.labels or len(words) < len(feature.values):
        return None
    is_char = target.name == "char"
    if not (
        letters & {word[0].swapcase() * is_char for word in words}
        or letters & {word[0] for word in words}
    ):
        return None
    if all(len(word) == 1 for word in words) and not feature.missing:
        return [target.code(ord(word)) for word in words]
    if is_char:
        raise InputError("is one character, so each value must be one letter.")
    return None


def _category_codes(feature: Feature, target: Scalar) -> list[Any]:
    """Return what the rule gets for each value: itself, an enumerator, or its position."""
    values: list[Plain] = [
        *feature.values,
        *[math.nan if target.kind == "float" else None] * feature.missing,
    ]
    try:
        return [target.code(value) for value in values]
    except InputError:
        # Some names that match and some that do not is a misspelling, which positions would hide.
        if target.kind == "label" or any(
            target.labeled(value) is not None for value in feature.values
        ):
            raise
    return [
        target.code(value)
        for value in (*range(len(feature.values)), *values[len(feature.values) :])
    ]


def _converted(feature: Feature, term: Term, target: Scalar, codes: list[Any] | None) -> Term:
    if codes:
        *others, (_, result) = enumerate(constant(c, target.sort) for c in codes)
        for index, code in others:
            result = f.ite(is_code(term, index), code, result)
        return result
    source = type_of(feature)
    if target.kind == "float":
        double = numbers.double(numbers.number_of(Typed(term, source)))
        return double if target.sort == FLOAT64 else f.apply("convert", double, sort=target.sort)
    if target.kind == "bool":
        return f.negate(is_code(term, 0))
    whole = f.resize(term, target.sort.width, signed=True)
    if not feature.missing:
        return whole
    return f.ite(is_code(term, source.code(None)), constant(target.code(None), target.sort), whole)
