"""What a reader returns: a model that is read, and not yet matched to a schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from butfor._core.graph.model import Model
from butfor._core.space.schema import Schema, Value


@dataclass(frozen=True, eq=False)
class Opened:
    """What the model says about its own inputs, which guides a schema that must be inferred.

    `bind` matches it to a schema, or raises InputError. The model that it returns has its own
    decision rule (`Tolerance(0)` for a regression); the user's choices are applied afterwards.
    A model that goes by position calls its columns "0", "1" and so on.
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
    ignored: frozenset[str] = frozenset()  # those of `columns` that it drops unseen
    # Describes it anew from the values of each column that it names, where that is needed.
    settle: "Callable[[Callable[[str], Sequence[Value] | None]], Opened] | None" = None
