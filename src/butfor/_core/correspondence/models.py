"""Opens any model of text."""

import math
import os
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, option
from butfor._core.formats.answering import Answer, Answerer
from butfor._core.formats.huggingface import is_transformers, open_transformers
from butfor._core.formats.prompt import Prompt
from butfor._core.formats.registry import imported
from butfor._core.formats.services.service import Service
from butfor._core.graph.opaque import answers_of
from butfor._core.loading.texts import load_reader
from butfor._core.runtime.files import is_address


def open_answerer(model: object, column: str, prompt: Prompt | None, trust: bool) -> Answerer:
    is_url = isinstance(model, str) and is_address(model)
    service = Service(str(model)) if is_url else model if isinstance(model, Service) else None
    if service and prompt:
        from butfor._core.formats.services.chat import open_chat

        return open_chat(service, prompt)
    if service and service.address.partition("?")[0].rstrip("/").endswith(("/v1", "/completions")):
        raise InputError(f"A chat endpoint needs a prompt file ({option('prompt')}).")
    named = isinstance(model, str | os.PathLike) and not service
    name = os.fspath(model) if named else getattr(model, "__name__", type(model).__name__)  # type: ignore[call-overload]
    model = imported(model)
    if not service and is_transformers(model):
        return open_transformers(model, name, prompt, trust)
    if prompt:
        raise InputError(f"{name}: takes no {option('prompt')}, as it is no language model.")

    reader = load_reader(model, ["A text."], column, trust=trust)
    takes_list = reader.arrange is not None and isinstance(reader.arrange(np.zeros((1, 1))), list)
    name, classes = reader.name if service else name, tuple(map(str, reader.named_classes))

    def ask(texts: Sequence[str]) -> list[Answer]:
        given = list(texts) if takes_list else pd.DataFrame({column: texts})
        # As objects, so that None beside a text or a whole number stays as it is.
        said = answers_of(name, lambda: np.asarray(reader.function(given), object), len(texts))
        if reader.probabilities is not None and classes:
            chances = answers_of(name, partial(reader.probabilities, given), len(texts)).tolist()
            return [
                Answer(str(own[0]), chances=dict(zip(classes, shares, strict=False)))
                for own, shares in zip(said.tolist(), chances, strict=True)
            ]
        return [_answer(own, bool(classes)) for own in said.tolist()]

    return Answerer(name, ask, classes, remote=reader.remote)


def _answer(values: list[object], is_class: bool) -> Answer:
    if len(values) > 2:
        chances = {str(place): float(value) for place, value in enumerate(values)}  # type: ignore[arg-type]
        return Answer(max(chances, key=chances.__getitem__), chances=chances)
    value = values[-1]  # of two probabilities, one tells all
    if isinstance(value, float | np.floating) and not is_class:
        return Answer(score=float(value) if math.isfinite(value) else None)
    return Answer("" if value is None or value is pd.NA else str(value))
