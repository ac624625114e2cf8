"""The case file: a subject, what was logged, and the questions."""

from collections.abc import Iterator, Mapping
from datetime import date, time
from enum import Enum
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from butfor._core.space.expression import Expression, parse

MAX_NESTING = 32
MISSING = "missing"  # stands for None, which TOML lacks
BEFORE = "before."  # in an outcome, starts the name of a value as it was before the call

Kind = Literal["did", "would", "might", "boundary", "why"]
Verdict = Literal["yes", "no", "unknown", "vacuous"]


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _folded(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value.strip().lower() if isinstance(value, str) else value


def flattened(values: object, stem: str = "", depth: int = 0) -> dict[str, Any]:
    """Spell out tables and lists as names: {car: {x: [1]}} becomes {"car.x[0]": 1}."""
    if depth > MAX_NESTING:
        raise ValueError(f"is nested more than {MAX_NESTING} deep")
    if hasattr(values, "to_dict"):  # a row of a DataFrame
        values = values.to_dict()
    elif hasattr(values, "tolist"):
        values = values.tolist()
    elif hasattr(values, "__dataclass_fields__"):
        values = {name: getattr(values, name) for name in values.__dataclass_fields__}
    elif isinstance(values, BaseModel):
        values = dict(values)
    if isinstance(values, Mapping):
        parts = {f"{stem}.{key}" if stem else str(key): each for key, each in values.items()}
    elif not stem:
        raise ValueError("must be a table of names and values")
    elif isinstance(values, list | tuple):
        if not values:
            return {stem: []}
        parts = {f"{stem}[{index}]": each for index, each in enumerate(values)}
    else:
        if values is None:
            return {stem: MISSING}
        if isinstance(values, Enum):
            return {stem: f"{type(values).__name__}.{values.name}"}
        plain = type(values) in (bool, int, float, str) or isinstance(values, date | time)
        return {stem: values if plain else getattr(values, "name", str(values))}
    return {k: v for key, each in parts.items() for k, v in flattened(each, key, depth + 1).items()}


def _label_tables(values: object) -> dict[str, dict[str, str]]:
    """Read {"car.turn": {0: "left"}}, however it is nested. A list counts from 0."""
    tables: dict[str, dict[str, str]] = {}
    for key, label in flattened(values).items():
        owner, _, value = key[:-1].rpartition("[") if key.endswith("]") else key.rpartition(".")
        tables.setdefault(owner, {})[value] = str(label)
    return tables


_Texts = Annotated[
    tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])
]
_Facts = Annotated[dict[str, Any], BeforeValidator(flattened)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)


class Question(_Part):
    """One question. The inputs in `vary` are set free, and all others stay as logged.

    - did: was `outcome` true of the logged run?
    - would: is it true in every scenario that `assume` allows?
    - might: is it true in any?
    - boundary: at which values of the one varied input does it, or else the result, change?
    - why: which few of the facts, or of those in `vary`, force it, or else the logged result?
    """

    name: str = ""
    """A name for its answer."""
    kind: Annotated[Kind, BeforeValidator(_folded)]
    """What is asked."""
    description: str = ""
    """Words for the transcript."""
    vary: _Texts = ()
    """The inputs to set free, or for why the facts to choose from. A struct's name frees every
    field. A freed float can be NaN or infinite, and a freed enum is one of its enumerators."""
    assume: _Texts = ()
    """One expression over the inputs, or a list, all of which must hold. They are in Python's
    syntax and are never run as Python. They can use arithmetic, `in [...]`, `abs`, `min`, `max`,
    `isnan`, `isinf`, `isfinite`, `missing`, `nan` and `inf`. Integers do not overflow, floats
    compute in double precision, and NaN fails every comparison but `!=`. Beside a float32, `0.1` is
    the float32 that prints so."""
    outcome: str | None = None
    """An expression over `result` or its parts, and the state after the call. `before.count` is the
    value that `count` had before it."""
    facts: _Facts = Field(default_factory=dict)
    """Facts in the place of the case's, for this question."""
    exclude_logged: bool = False
    """Whether to leave the logged scenario out."""
    expect: Annotated[Verdict | None, BeforeValidator(_folded)] = None
    """The answer that it should have."""
    order: int = 0
    """Lower comes first, and equal ones come as they are listed."""
    skip: bool = False
    """Whether to leave it out."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.outcome is None and self.kind in ("did", "would", "might"):
            raise ValueError(f'a {self.kind} question needs an outcome, such as "result == 1"')
        if self.kind == "did" and self.vary:
            raise ValueError("a did question is about the logged run, so it cannot vary anything")
        if self.exclude_logged and self.kind not in ("would", "might"):
            raise ValueError("only a would or a might question can exclude the logged scenario")
        return self

    def expressions(self, place: str) -> tuple[list[Expression], Expression | None]:
        """Parse `assume` and `outcome`."""
        assume = [parse(text, f"{place}, assume") for text in self.assume if text.strip()]
        return assume, None if self.outcome is None else parse(self.outcome, f"{place}, outcome")


class Case(_Part):
    """A case file. Its paths are relative to its own folder."""

    format: Literal[1] = 1
    """The version of this format."""
    title: str = ""
    """A title for the transcript."""
    subject: _Texts = Field(min_length=1)
    """C or C++ files, a Python file, a model, or an SMT-LIB file."""
    entry: str | None = None
    """The function to question, such as `classify`, `Class::method`, `f<float>` or
    `Class.method`."""
    include: _Texts = ()
    """Folders of headers, or of Python's modules."""
    define: _Texts = ()
    """Macros, as NAME or NAME=VALUE."""
    standard: str | None = None
    """The standard of C or C++, such as `c89` or `c++17`."""
    flags: _Texts = ()
    """Flags of the compiler, as gcc takes them."""
    compile_commands: str | None = None
    """A `compile_commands.json`, which has the flags for each file."""
    setup: _Texts = ()
    """Statements of C or C++ to run before the facts are set and the entry is called."""
    target: Literal["lp64", "ilp32"] = "lp64"
    """The data model of C and C++: that of x86-64 Linux, or with `ilp32` one in which `long`,
    `size_t` and pointers have 32 bits, and no platform's macros are defined."""
    schema_file: str | None = Field(None, alias="schema")
    """The schema of a model."""
    threshold: float | None = None
    """The score above which a model gives its second class."""
    log: str | None = None
    """A table, or a JSON or JSON Lines file, with the facts. Columns that are no inputs are
    ignored."""
    row: int | dict[str, bool | int | float | str] | None = None
    """The log's row: a number from 1, or keys such as `{ visit = "A-102" }`. Without it, each
    question is asked of every row."""
    facts: _Facts = Field(default_factory=dict)
    """What was logged: parameters, globals, fields (`car.speed`) and items (`x[0]`, or a list).
    They are rounded to each input's type, and win over the log."""
    names: Annotated[
        dict[str, str], BeforeValidator(flattened, json_schema_input_type=dict[str, Any])
    ] = Field(default_factory=dict)
    """The words to show for inputs and outputs, as in `weight = "weight (lb)"`."""
    labels: Annotated[
        dict[str, dict[str, str]],
        BeforeValidator(_label_tables, json_schema_input_type=dict[str, Any]),
    ] = Field(default_factory=dict)
    """The words for their values, which expressions can use too, as in
    `result = ["low risk", "high risk"]` or `result = { 1 = "high risk" }`."""
    questions: tuple[Question, ...] = ()
    """The questions."""

    def asked(self, origin: str) -> Iterator[tuple[Question, str]]:
        """Yield the questions to ask, in order, each with a name and its place for messages."""
        for index, question in sorted(enumerate(self.questions, 1), key=lambda x: x[1].order):
            if not question.skip:
                place = f"{origin}: question {index}" + f" ({question.name})" * bool(question.name)
                name = question.name or f"question {index}"
                yield question.model_copy(update={"name": name}), place

    def to_toml(self) -> str:
        content = {"format": 1, **self.model_dump(by_alias=True, exclude_defaults=True)}
        # A table of its own for each question, however short, so that one can be added at the end.
        questions = (
            tomli_w.dumps({"questions": _unlisted(table)}).replace(
                "[questions]", "[[questions]]", 1
            )
            for table in content.pop("questions", ())
        )
        return "\n".join([tomli_w.dumps(_unlisted(content)), *questions])


def _unlisted(table: Mapping[str, Any]) -> dict[str, Any]:
    single = (k for k in ("subject", "assume", "vary") if len(table.get(k, ())) == 1)
    return {**table, **{key: table[key][0] for key in single}}
