"""Opens a service as an opaque model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from butfor._core.errors import InputError
from butfor._core.formats.bare import reading
from butfor._core.formats.inputs import Feed, Inputs, match_inputs
from butfor._core.formats.opened import Opened
from butfor._core.formats.services.command import Command
from butfor._core.formats.services.service import Service, Settings, is_command, public_name
from butfor._core.formats.tabular import describe
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Tensor
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.space.schema import Rows, Schema

Ask = Callable[[Feed, Rows], list[Any]]  # one request: an answer for each row


def open_service(service: Service) -> Opened:
    name, settings = public_name(service.address), Settings.of(service)
    with reading(name, "service"):
        inputs, ask = _connect(settings)

    def bind(schema: Schema) -> OpaqueModel:
        with reading(name, "service"):
            feed = match_inputs(inputs, schema)

        def answer(rows: Rows) -> Tensor:
            answers = []
            with reading(name, "service"):
                for start in range(0, len(rows), settings.batch):
                    batch = rows[start : start + settings.batch]
                    if len(part := ask(feed, batch)) != len(batch):
                        raise InputError(
                            f"was sent {len(batch):,} rows, and answered {len(part):,}."
                        )
                    answers += part
                return np.array(answers)

        return OpaqueModel(
            name=name,
            schema=feed.narrowed(),
            rule=Threshold(),
            classes=schema.decision.classes,
            arrange=lambda rows: rows,
            function=answer,
            reason="a service can only be called",
            remote=True,
        )

    return describe(name, inputs, bind)


def _connect(settings: Settings) -> tuple[Inputs, Ask]:
    unstated = Inputs((), named=False)
    if is_command(settings.address):
        command = Command(settings)
        return unstated, lambda feed, rows: command.ask(feed.schema, rows)
    if not settings.address.strip().lower().startswith(("http://", "https://")):
        raise InputError("is not an http or https URL. If it is a model file, download it first.")

    from butfor._core.formats.services import kserve, mlflow
    from butfor._core.formats.services.endpoint import Endpoint

    endpoint = Endpoint(settings)
    if endpoint.path.endswith("/invocations"):
        return unstated, lambda feed, rows: mlflow.ask(endpoint, settings.output, feed.schema, rows)
    if not endpoint.path.endswith("/infer"):
        raise InputError(
            "must end in /invocations (MLflow) or in /v2/models/NAME/infer (KServe V2). For any "
            "other protocol, write a function that calls it, and name that as file.py:name."
        )
    server = kserve.KServe.connect(endpoint, settings.output)

    def ask(feed: Feed, rows: Rows) -> list[Any]:
        return server.ask({str(name): cells.to_numpy() for name, cells in feed.table(rows).items()})

    return server.inputs, ask
