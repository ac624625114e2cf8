"""Any endpoint that speaks OpenAI's protocol of chat completions."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from butfor._core.errors import InputError, abridge
from butfor._core.formats.answering import Answer, Answerer
from butfor._core.formats.bare import reading
from butfor._core.formats.prompt import Prompt
from butfor._core.formats.services.endpoint import Endpoint, StatusError
from butfor._core.formats.services.service import Service, Settings, public_name

_PATH = "/chat/completions"
_LONGEST_REPLY = 20_000


def open_chat(service: Service, prompt: Prompt) -> Answerer:
    settings = Settings.of(service)
    parts = urlsplit(settings.address.strip())
    base = parts.path.rstrip("/").removesuffix(_PATH)
    headers = dict(settings.headers)
    # That key is for OpenAI alone. Any other server gets only the headers that are meant for it.
    if (parts.scheme, parts.hostname) == ("https", "api.openai.com"):
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        headers = {"Authorization": f"Bearer {key}"} if key and not headers else headers
    address = parts._replace(path=base + _PATH).geturl()
    name, endpoint = (
        public_name(address),
        Endpoint(replace(settings, address=address, headers=headers)),
    )
    with reading(name, "service"):
        model = prompt.model or _only_model(endpoint, base)

    def ask(texts: Sequence[str]) -> list[Answer]:
        with reading(name, "service"):
            requests = ({"model": model, "messages": prompt.messages(text)} for text in texts)
            return [_answer(endpoint, {**prompt.parameters, **request}) for request in requests]

    asked = prompt.model_copy(update={"model": model}).model_dump_json(exclude={"classes"})
    return Answerer(f"{model} at {name}", ask, prompt.classes, 1, True, True, parts.query + asked)


def _only_model(endpoint: Endpoint, base: str) -> str:
    try:
        names = [str(model["id"]) for model in endpoint.get(f"{base}/models")["data"]]
    except (StatusError, LookupError, TypeError):
        names = []
    if len(names) != 1:
        listed = f" It lists {abridge(map(endpoint.quote, names), 8)}." * bool(names)
        raise InputError(f"needs `model` in a prompt file that ends in .toml.{listed}")
    return names[0]


def _answer(endpoint: Endpoint, request: dict[str, Any]) -> Answer:
    try:
        said = endpoint.post(request)
    except StatusError as error:
        if error.status == 400 and "content_filter" in error.body:  # Azure refuses a prompt so
            return Answer(refused=True)
        raise
    try:
        choice = said["choices"][0]
        refusal, text = choice["message"].get("refusal"), choice["message"].get("content") or ""
        tokens = (choice.get("logprobs") or {}).get("content") or [{}]
        chances = {
            str(token["token"]): math.exp(min(token["logprob"], 0))
            for token in tokens[0].get("top_logprobs") or ()
        }
        refused = bool(refusal) or choice.get("finish_reason") == "content_filter"
        return Answer(endpoint.hide(refusal or text)[-_LONGEST_REPLY:], None, chances, refused)
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"gave no chat completion, but {endpoint.quote(said)}.") from None
