"""Which release of a library wrote a file, and how far butfor's reading of it can be trusted.

A library that is older than a file passes over what it does not know, just as a reader does, and
the two then agree on a wrong model. So only a library at least as new as the file is ever asked.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.formats.opened import Opened
from butfor._core.graph.model import Model
from butfor._core.space.schema import Schema

Release = tuple[int, ...]  # major and minor: no library here changes its files in a patch

# The keys that a reader knows. Each maps to the keys within it, or to None if any are harmless.
Keys = Mapping[str, "Keys | None"]


def release_of(version: str) -> Release:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def spelled(release: Release) -> str:
    return ".".join(map(str, release))


def keys(names: str, **nested: Keys) -> Keys:
    return {**dict.fromkeys(names.split()), **nested}


def unknown_keys(value: Any, known: Keys) -> Iterator[str]:
    """Yield the keys of an object, or of each in a list, that are not among those known."""
    for fields in value if isinstance(value, list) else [value]:
        for key, inner in fields.items():
            if key not in known:
                yield key
            elif (within := known[key]) is not None:
                yield from unknown_keys(inner, within)


@dataclass(frozen=True)
class Origin:
    """What a file says of the release that wrote it."""

    library: str  # such as "XGBoost"
    release: Release
    newest_known: Release  # that the reader was tested on
    unknown: tuple[str, ...] = ()  # keys in the file that may bear on the score
    runner: str = ""  # the library that runs such files, if it has another name

    @property
    def familiar(self) -> bool:
        return self.release <= self.newest_known and not self.unknown

    def outdates(self, installed: str) -> str | None:
        """Say why the installed version of the library must not run the file, if it is older."""
        if release_of(installed) >= self.release:
            return None
        return (
            f"{self.library} {installed} is older than the {spelled(self.release)} that wrote the "
            "file, and may misread it"
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name a newer release as the likely cause, where a file seems to be damaged."""
        try:
            yield
        except InputError as error:
            if self.release <= self.newest_known:
                raise
            raise InputError(f"{error} Note that {self._newer}.") from error

    def vouch(
        self, opened: Opened, disputed: Callable[[Schema], str | None] = lambda schema: None
    ) -> Opened:
        """Mark the model as unconfirmed, or refuse it, where no library can confirm its graph.

        `disputed` names what releases compute in different ways, which no one of them can settle.
        """

        def checked(schema: Schema, bind: Callable[[], Model]) -> Model:
            with self.reading():
                model = bind()
            alone = not self.familiar and model.is_open and model.library is None
            return marked(model, self._doubt(opened.name) if alone else disputed(schema))

        return opened.around(checked)

    @property
    def _newer(self) -> str:
        return (
            f"the file is from {self.library} {spelled(self.release)}, and butfor knows releases "
            f"up to {spelled(self.newest_known)}"
        )

    def _doubt(self, name: str) -> str:
        lacking = f"no {self.runner or self.library} that knows the file is at hand to confirm"
        if self.unknown:
            raise InputError(
                f"{name}: holds {abridge(self.unknown, 5)}, which butfor does not know and which "
                f"may bear on the score, and {lacking} its reading. Install one, or upgrade butfor."
            )
        if self.release[:-1] > self.newest_known[:-1]:  # a new major release may change anything
            raise InputError(f"{name}: {self._newer}; {lacking} its reading. Install one.")
        return f"{self._newer}; {lacking} its reading"


def marked(model: Model, unconfirmed: str | None) -> Model:
    return replace(model, unconfirmed=unconfirmed) if unconfirmed else model
