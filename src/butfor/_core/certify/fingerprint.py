"""Tells one branch and bound from any other, so that saved work never serves a wrong proof."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np


def fingerprint(*parts: object) -> str:
    """Digest the parts, and the certifier's source, which gives saved boxes their meaning."""
    digest = hashlib.sha256()
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    for piece in _pieces((sources, parts)):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()


def _pieces(value: object) -> Iterator[bytes]:
    """Walk through plain data. An object with no telling `repr` only ever fails to match."""
    yield type(value).__name__.encode()
    if isinstance(value, np.ndarray):
        yield from (f"{value.dtype} {value.shape}".encode(), value.tobytes())
    elif dataclasses.is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Mapping):
        yield from _pieces(list(value.items()))
    elif isinstance(value, list | tuple):
        yield str(len(value)).encode()
        for item in value:
            yield from _pieces(item)
    else:
        yield value if isinstance(value, bytes) else ascii(value).encode()
