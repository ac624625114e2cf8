"""MLflow's /invocations protocol."""

import re
from typing import Any

from butfor._core.errors import InputError
from butfor._core.formats.services.cells import Columns, choose_output
from butfor._core.formats.services.endpoint import Endpoint, StatusError
from butfor._core.formats.services.retry import TransientError

_SIGNATURE = re.compile(r"with schema '\[(.*?)\]'\. Error: Model is missing inputs")
_INPUT = re.compile(r"(?:^|, )'([^']+)': ")


def inputs(endpoint: Endpoint) -> list[str]:
    """Return the inputs of the model's signature, which MLflow lists when it is sent none."""
    try:
        endpoint.post_once({"dataframe_split": {"columns": [], "data": []}})
    except StatusError as error:
        if error.status in (401, 403):
            raise
        # A name that had to be escaped would be lost, and the model then taken to ignore it.
        if (signature := _SIGNATURE.search(error.body)) and "\\" not in signature[1]:
            return _INPUT.findall(signature[1])
    except TransientError:
        pass
    return []


def ask(endpoint: Endpoint, output: str | None, columns: Columns) -> list[Any]:
    table = {"columns": list(columns), "data": list(zip(*columns.values(), strict=True))}
    reply = endpoint.post({"dataframe_split": table})
    answers = reply.get("predictions") if isinstance(reply, dict) else reply  # bare before 2.0
    if isinstance(answers, dict) and answers:
        answers = answers[choose_output(list(answers), output)]
    if not isinstance(answers, list):
        raise InputError(f"answered with no list of predictions: {endpoint.quote(reply)}.")
    if answers and all(isinstance(answer, dict) and answer for answer in answers):
        chosen = choose_output(list(answers[0]), output)
        return [answer.get(chosen) for answer in answers]
    return answers
