"""Where a service is, and how it is to be called."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from butfor._core.errors import InputError

COMMAND_PREFIX = "cmd:"

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
# Each setting's type, whether it may be zero, and its default.
_NUMBERS: dict[str, tuple[type, bool, float]] = {
    "batch": (int, False, 1_000),
    "timeout": (float, False, 60.0),
    "retries": (int, True, 4),
    "rate": (float, False, math.inf),
}
_COMMAND_BATCH = 20_000  # each batch starts the program again
_LONGEST_TIMEOUT = 86_400.0


@dataclass(frozen=True, repr=False)
class Service:
    """A model behind a URL or a command, for wherever a model is expected.

    A setting that is left out comes from the environment variable of its name, such as
    `BUTFOR_SERVICE_BATCH`, or else has the default that is given below. Requests go one at a time.
    Redirects are not followed, and the usual `HTTPS_PROXY` and `SSL_CERT_FILE` apply.

    - **MLflow** gets rows as `dataframe_split`, with integers as integers and `null` for a missing
      value. Its `predictions` may hold values, lists or records. Unless its inputs are declared, it
      first gets a table with no rows, so that it names those of its signature.
    - **KServe V2** is asked for its metadata, and gets the tensors that this lists. One tensor with
      several columns gets the inputs in their declared order, which the report states; a text is
      its index in the schema, unless the type is `BYTES`. With no metadata, each input goes by
      name. If the server refuses that and all are numbers, they go as one `FP64` tensor `input-0`.
    - **A command** is started once for each batch, with no shell. It reads CSV with a header, in
      UTF-8, in which a missing value is empty. It writes one line for each row, and may put a
      header first. Exit status 75 asks for a retry.
    """

    address: str
    """The URL of MLflow's `/invocations` or KServe V2's `/infer`, or `cmd:` and a command line."""
    batch: int | None = field(default=None, kw_only=True)
    """The most rows in one request: 1,000, or 20,000 for a command."""
    timeout: float | None = field(default=None, kw_only=True)
    """The seconds that one request may take: 60."""
    retries: int | None = field(default=None, kw_only=True)
    """The further attempts after a timeout, a lost connection, or the status 408, 425, 429, 500,
    502, 503 or 504: 4. The pause starts near half a second and doubles, or is what `Retry-After`
    names, up to 120 seconds. Any other failure is an error."""
    rate: float | None = field(default=None, kw_only=True)
    """The most requests in a second: no limit."""
    headers: Mapping[str, str] | None = field(default=None, kw_only=True)
    """Headers to send. In the environment variable, each is a line `Name: value`."""
    output: str | None = field(default=None, kw_only=True)
    """The output that holds the decision, if there are several and none has a plain name such as
    `prediction` or `label`."""

    def __repr__(self) -> str:
        return f"Service({public_name(self.address)!r})"


@dataclass(frozen=True, repr=False)
class Settings:
    """A service's settings, complete and checked."""

    address: str
    batch: int
    timeout: float
    retries: int
    rate: float
    headers: Mapping[str, str]
    output: str | None

    @classmethod
    def of(cls, service: Service) -> "Settings":
        if is_command(service.address) and service.batch is None and not _variable("batch"):
            service = replace(service, batch=_COMMAND_BATCH)
        numbers = {name: _number(name, getattr(service, name)) for name in _NUMBERS}
        numbers["timeout"] = min(numbers["timeout"], _LONGEST_TIMEOUT)
        output = service.output or _variable("output") or None
        return cls(service.address, headers=_headers(service.headers), output=output, **numbers)


def is_command(address: str) -> bool:
    return address.startswith(COMMAND_PREFIX)


def command_line(address: str) -> list[str]:
    try:
        words = shlex.split(address.removeprefix(COMMAND_PREFIX), posix=os.name != "nt")
    except ValueError as error:
        raise InputError(f"The command cannot be split into words: {error}.") from None
    if not words:
        raise InputError(f"Name a program after {COMMAND_PREFIX}.")
    return words


def public_name(address: str) -> str:
    """Name a service without what may be secret: a URL's user and query, a command's options."""
    if is_command(address):
        program, *arguments = command_line(address)
        files = [word for word in arguments if len(word) < 256 and Path(word).is_file()]
        return COMMAND_PREFIX + shlex.join([program, *files])
    try:
        parts = urlsplit(address.strip())
        # An unescaped "/", "?" or "#" in a password ends the host early, and leaves its "@" behind.
        valid = parts.hostname and parts.port != 0 and "@" not in parts.path + parts.fragment
    except ValueError:
        valid = False
    if not valid or ("@" in parts.query and not parts.path):
        raise InputError("The model's URL is not valid. Percent-encode any password in it.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _variable(name: str) -> str:
    return os.environ.get(f"BUTFOR_SERVICE_{name.upper()}", "").strip()


def _number(name: str, given: float | None) -> Any:
    kind, zero_allowed, default = _NUMBERS[name]
    stated = _variable(name) if given is None else str(given)
    if not stated:
        return default
    try:
        number = kind(stated)
    except ValueError:
        number = math.nan
    if not (number > 0 or (number == 0 and zero_allowed)):
        place = f"BUTFOR_SERVICE_{name.upper()}" if given is None else name
        wanted = (
            f"{'a whole' if kind is int else 'a'} number {'from' if zero_allowed else 'above'} 0"
        )
        raise InputError(f"{place} must be {wanted}, not {stated!r}.")
    return number


def _headers(given: Mapping[str, str] | None) -> dict[str, str]:
    lines = [line.partition(":") for line in _variable("headers").splitlines() if line.strip()]
    pairs = [(name if colon else "", value) for name, colon, value in lines]
    headers = {}
    for number, (name, value) in enumerate(pairs if given is None else given.items(), 1):
        if not (_HEADER_NAME.fullmatch(name.strip()) and _HEADER_VALUE.fullmatch(value.strip())):
            place = "BUTFOR_SERVICE_HEADERS" if given is None else "headers"
            raise InputError(f"{place}: entry {number} is not `Name: value` in plain ASCII.")
        headers[name.strip()] = value.strip()
    return headers
