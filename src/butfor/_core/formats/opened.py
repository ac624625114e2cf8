"""What a reader returns: a model that is read, and not yet matched to a schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from butfor._core.formats.inputs import Feed, Inputs
from butfor._core.graph.graph import Tensor
from butfor._core.graph.model import Model
from butfor._core.space.schema import Schema, Value


@dataclass(frozen=True, eq=False)
class Framed:
    """A model that takes a DataFrame, and so can be given the cells of the user's own table."""

    inputs: Inputs
    attach: Callable[[Feed], Model]
    # Calls it on any table of the feed's columns. None where its library is not installed.
    answer: Callable[[Feed, pd.DataFrame], Tensor | None]
    remote: bool = False
    notes: Callable[[Feed], Sequence[str]] = lambda feed: ()


@dataclass(frozen=True, eq=False)
class Opened:
    """What the model says about its own inputs, which guides a schema that must be inferred.

    `bind` matches it to a schema, or raises InputError. The model that it returns has its own
    decision rule (`Tolerance(0)` for a regression); the user's choices are applied afterwards.
    A model that goes by position calls its columns "0", "1" and so on. One that is `framed` is
    bound through that, so add to its binding only with `around`.
    """

    name: str
    bind: Callable[[Schema], Model]
    columns: tuple[str, ...] | None = None  # the columns that it reads, if it names them
    width: int | None = None  # how many it reads, if it goes by position
    bare: bool = False  # takes numbers by position, and cannot say what code a text has
    categories: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)  # by column
    classes: tuple[Value, ...] = ()  # if it names them
    takes_missing: frozenset[str] | bool = False  # in which columns: all, none or these
    numeric: frozenset[str] = frozenset()  # the columns in which it cannot take text
    takes_unknown: frozenset[str] = frozenset()  # those with `categories` that may hold others
    coded: frozenset[str] = frozenset()  # those in which even a number only names a category
    ignored: frozenset[str] = frozenset()  # those of `columns` that it drops unseen
    unknown_gaps: frozenset[str] = frozenset()  # those in which it never met a missing value
    met_nan: frozenset[str] = frozenset()  # those in which it is known to have met NaN
    framed: Framed | None = None
    live: object = None  # the model itself, if it came as an object, a pickle or a skops file
    # Of a model that must be sent nothing but its inputs: asks it which those are.
    ask_for_inputs: Callable[[], Sequence[str]] | None = None
    # Of a model that must be told each row's group: opens it, given the protected columns.
    for_groups: "Callable[[Sequence[str]], Opened] | None" = None
    # Describes it anew from the values of each column that it names, where that is needed.
    settle: "Callable[[Callable[[str], Sequence[Value] | None]], Opened] | None" = None

    def around(self, wrap: Callable[[Schema, Callable[[], Model]], Model]) -> "Opened":
        """Pass both ways of binding through `wrap`, which gets the schema and makes the call."""

        def bind(schema: Schema) -> Model:
            return wrap(schema, lambda: self.bind(schema))

        def attach(feed: Feed) -> Model:
            return wrap(feed.schema, lambda: inner.attach(feed))

        if for_groups := self.for_groups:
            return replace(self, for_groups=lambda names: for_groups(names).around(wrap))
        if self.framed is None:
            return replace(self, bind=bind)
        inner = self.framed
        return replace(self, bind=bind, framed=replace(inner, attach=attach))
