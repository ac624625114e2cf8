"""MLflow's /invocations protocol."""

from typing import Any

from butfor._core.errors import InputError
from butfor._core.formats.services.cells import cells_by_column, choose_output
from butfor._core.formats.services.endpoint import Endpoint
from butfor._core.space.schema import Rows, Schema


def ask(endpoint: Endpoint, output: str | None, schema: Schema, rows: Rows) -> list[Any]:
    columns = cells_by_column(schema, rows)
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
