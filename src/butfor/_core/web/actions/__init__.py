"""What a page can have done in a worker. Each kind of investigation has a table `ACTIONS`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, get_type_hints

from butfor._core.errors import InputError
from butfor._core.runtime.files import validate
from butfor._core.web.actions.context import ActionContext
from butfor._core.web.examples import examples


def find_action(kind: str, name: str) -> Callable[[ActionContext, dict[str, Any]], object]:
    """Return an action, which checks its arguments against the type of its parameter `given`."""
    home = f"{examples()[kind].__name__}.actions" if kind in examples() else f"{__name__}.{kind}"
    if (action := import_module(home).ACTIONS.get(name)) is None:
        raise InputError(f"There is no action {name!r}.")
    shape = get_type_hints(action)["given"]
    return lambda context, arguments: action(context, validate(shape, arguments, "The form"))
