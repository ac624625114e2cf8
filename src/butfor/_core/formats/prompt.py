"""The prompt file of a language model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from butfor._core.runtime.files import StrPath, read_text, read_toml, validate

PromptSource = StrPath | Mapping[str, object]

_SLOT = "{text}"
_OURS = ("model", "messages", "stream", "n")


class Prompt(BaseModel):
    """What a language model is asked. A file that does not end in `.toml` is the `user` message."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    """The version of this format."""
    user: str
    """The message, with `{text}` where each text goes."""
    system: str | None = None
    """The system message."""
    model: str | None = None
    """The model's name at the endpoint. It is not needed if the server lists just one."""
    classes: tuple[str, ...] = ()
    """The decisions that a reply can be. Without them, a quarter of the replies must be yes or
    no, or numbers, or all must be among a few short phrases."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """More fields of each request, such as `temperature` and `max_tokens`. None is sent unasked.
    With `logprobs` and `top_logprobs`, the first token's chance of being favorable is the score."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if _SLOT not in self.user:
            raise ValueError(f"the prompt needs {_SLOT}, where each text goes")
        if taken := [name for name in _OURS if name in self.parameters]:
            raise ValueError(f"`parameters` cannot set {taken[0]!r}")
        return self

    def messages(self, text: str) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": self.user.replace(_SLOT, text)}]


def read_prompt(source: PromptSource) -> Prompt:
    if isinstance(source, Mapping):
        return validate(Prompt, source, "prompt")
    is_toml = Path(source).suffix.lower() == ".toml"
    return validate(Prompt, read_toml(source) if is_toml else {"user": read_text(source)}, source)
