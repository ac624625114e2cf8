"""Libraries that are installed only by those who need them."""

from importlib import import_module
from types import ModuleType

from butfor._core.errors import InputError


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f'In butfor\'s folder, run: pip install ".[{extra}]"'
        ) from error


def optional(module: str) -> ModuleType | None:
    """Import a library that is used only where it is at hand."""
    try:
        return import_module(module)
    except ImportError:
        return None
