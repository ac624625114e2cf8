"""A model of text, as a study calls it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Answer:
    text: str = ""  # a reply or a class
    score: float | None = None
    chances: Mapping[str, float] = field(default_factory=dict)  # of classes, or of first tokens
    refused: bool = False


@dataclass(frozen=True, eq=False)
class Answerer:
    name: str
    ask: Callable[[Sequence[str]], Sequence[Answer]]
    classes: tuple[str, ...] = ()
    batch: int = 256  # texts in one call of `ask`
    concurrent: bool = False  # whether several calls may be under way at once
    remote: bool = False
    settings: str = ""  # all else that its answers depend on, for the cache
