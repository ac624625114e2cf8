"""Opens a service as an opaque model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.formats.bare import reading
from butfor._core.formats.inputs import Feed, Inputs
from butfor._core.formats.opened import Framed, Opened
from butfor._core.formats.services.cells import Columns, cells_by_column
from butfor._core.formats.services.command import Command
from butfor._core.formats.services.service import Service, Settings, is_command, public_name
from butfor._core.formats.tabular import open_framed
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Tensor
from butfor._core.graph.opaque import OpaqueModel, answers_of

_UNSTATED = Inputs((), named=False)


@dataclass(frozen=True)
class _Protocol:
    ask: Callable[[Feed, Columns], list[Any]]  # one request: an answer for each row
    inputs: Inputs = _UNSTATED
    ask_for_inputs: Callable[[], Sequence[str]] = tuple
    notes: Callable[[Feed], Sequence[str]] = lambda feed: ()


def open_service(service: Service) -> Opened:
    name, settings = public_name(service.address), Settings.of(service)
    with reading(name, "service"):
        protocol = _connect(settings)

    def call(feed: Feed, table: pd.DataFrame) -> Tensor:
        answers = []
        with reading(name, "service"):
            for start in range(0, len(table), settings.batch):
                batch = table.iloc[start : start + settings.batch]
                if len(part := protocol.ask(feed, cells_by_column(feed, batch))) != len(batch):
                    raise InputError(f"was sent {len(batch):,} rows, and answered {len(part):,}.")
                answers += part
            return np.array(answers)

    def answer(feed: Feed, table: pd.DataFrame) -> Tensor:
        return answers_of(name, partial(call, feed, table), len(table))

    def attach(feed: Feed) -> OpaqueModel:
        return OpaqueModel(
            name=name,
            schema=feed.narrowed(),
            rule=Threshold(),
            named_classes=feed.schema.decision.classes,
            arrange=feed.table,
            function=partial(call, feed),
            reason="a service can only be called",
            remote=True,
        )

    def ask_for_inputs() -> Sequence[str]:
        with reading(name, "service"):
            return protocol.ask_for_inputs()

    opened = open_framed(name, Framed(protocol.inputs, attach, answer, True, protocol.notes))
    return opened if protocol.inputs.columns else replace(opened, ask_for_inputs=ask_for_inputs)


def _connect(settings: Settings) -> _Protocol:
    if is_command(settings.address):
        command = Command(settings)
        return _Protocol(lambda feed, columns: command.ask(columns))
    if not settings.address.strip().lower().startswith(("http://", "https://")):
        raise InputError("is not an http or https URL. If it is a model file, download it first.")

    from butfor._core.formats.services import kserve, mlflow
    from butfor._core.formats.services.endpoint import Endpoint

    endpoint = Endpoint(settings)
    if endpoint.path.endswith("/invocations"):
        return _Protocol(
            lambda feed, columns: mlflow.ask(endpoint, settings.output, columns),
            ask_for_inputs=partial(mlflow.inputs, endpoint),
        )
    if not endpoint.path.endswith("/infer"):
        raise InputError(
            "must end in /invocations (MLflow) or in /v2/models/NAME/infer (KServe V2). For any "
            "other protocol, write a function that calls it, and name that as file.py:name."
        )
    server = kserve.KServe.connect(endpoint, settings.output)
    return _Protocol(server.ask, server.inputs, notes=server.notes)
