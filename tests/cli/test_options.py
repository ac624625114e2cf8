"""Each argument is described once, and a message names it as its interface does."""

import inspect

import pytest

import butfor
from butfor._core.cli.commands import COMMANDS
from butfor._core.cli.output import _WRITERS


def test_a_message_names_the_argument_in_python_and_the_flag_in_a_shell(cli):
    with pytest.raises(butfor.InputError, match=r"^`max_worse` needs .* Give `baseline`\.$"):
        butfor.audit("model.h5", protected="sex", max_worse=0)
    run = cli("audit", "model.h5", "--protected", "sex", "--max-worse", 0)
    assert run.err.startswith("butfor: --max-worse needs") and "Give --baseline." in run.err


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_is_an_argument_of_the_function_and_is_in_its_docstring(name):
    function, command = getattr(butfor, name), COMMANDS[name]
    parameters = inspect.signature(function).parameters
    flags = {key.rstrip("!") for key in (command.first, *command.options.split()) if key}
    assert {
        flag for flag in flags - {*parameters, *_WRITERS} if not flag.startswith("sg_")
    } == set()
    assert all(f"\n    {parameter}: " in function.__doc__ for parameter in parameters)
