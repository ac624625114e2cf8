"""Finds the inputs that a report names, and checks that they are still the same."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from butfor._core.errors import InputError, option
from butfor._core.formats.registry import reaches_out
from butfor._core.results.provenance import describe, file_of
from butfor._core.results.result import Source
from butfor._core.results.verify import Check
from butfor._core.verification.check import judged, pending, unchecked


@dataclass(frozen=True, eq=False)
class Inputs:
    found: Mapping[str, object]  # by role; one that cannot be found is absent
    checks: tuple[Check, ...]

    def need(self, role: str) -> object:
        if role not in self.found:
            details = [check.detail for check in self.checks if check.claim == role]
            raise InputError(f"The report's {role} {details[0] if details else 'is not named'}.")
        return self.found[role]


def find_inputs(
    sources: Mapping[str, Source],
    folder: Path,
    given: Mapping[str, object],
    trust: bool,
    needed: bool,
) -> Inputs:
    """Take each input that the user gives, and look for the others as the report names them.

    Unless they are `needed`, they are only hashed, where they are at hand.
    """
    found, checks = {}, []
    for role in dict.fromkeys([*sources, *given]):
        recorded = sources.get(role, Source())
        source = given[role] if role in given else _locate(recorded, folder)
        if source is None:
            place = f"is not at {recorded.path!r}" if recorded.path else "was not a file"
            # The report holds its whole domain, so a schema that was no file is not missed.
            missed = (
                unchecked if not needed or (role == "schema" and not recorded.path) else pending
            )
            checks.append(missed(role, f"{place}; give it with {option(role)}", ""))
            continue
        if needed and role not in given and reaches_out(str(source)) and not trust:
            raise InputError(
                f"The report names {str(source)!r}, which would run code on this machine. "
                f"Read it, and if you trust it, pass {option('trust')}."
            )
        found[role] = source
        checks.append(_compare(role, recorded, describe(source, role)))
    return Inputs(found, tuple(checks))


def _locate(recorded: Source, folder: Path) -> str | None:
    """Look from the report's folder, from here, where it was, and then beside the report."""
    if recorded.path is None:
        return None
    name = PureWindowsPath(recorded.path).name  # which parts at either kind of slash
    return next(
        _existing(folder / recorded.path, recorded.path, recorded.absolute, folder / name), None
    )


def _existing(*paths: Path | str | None) -> Iterator[str]:
    for path in filter(None, paths):
        try:
            # Only a plain file or a folder of cases: reading a device or a pipe may never end.
            if file_of(str(path)).is_file() or Path(path).is_dir():
                yield str(path)
        except (OSError, ValueError):
            continue


def _compare(role: str, recorded: Source, now: Source) -> Check:
    name = now.path or f"the {role} given"
    if recorded.sha256 is None and recorded.path and now.sha256:
        return judged(role, ["has lost its hash"], "", "")
    if recorded.sha256 is None or now.sha256 is None:
        return unchecked(role, "has no hash to compare, as a service or a live object has none", "")
    if (recorded.path is None) != (now.path is None):
        return unchecked(role, "was hashed in another form: as a file, or as an object", "")
    change = f"{name} has changed: its hash is {now.sha256[:12]}, not {recorded.sha256[:12]}"
    faults = [] if now.sha256 == recorded.sha256 else [change]
    return judged(role, faults, f"{name} has the recorded hash", "")
