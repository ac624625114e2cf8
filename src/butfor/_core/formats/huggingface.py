"""A `transformers` pipeline, or a folder that `save_pretrained` wrote, as a model of text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, option
from butfor._core.formats.answering import Answer, Answerer
from butfor._core.formats.prompt import Prompt
from butfor._core.runtime.extras import require

_BATCH, _NEW_TOKENS = 16, 32


def is_transformers(model: object) -> bool:
    if isinstance(model, str | Path):
        return Path(model, "config.json").is_file()
    return any(
        (kind.__module__.partition(".")[0], kind.__name__) == ("transformers", "Pipeline")
        for kind in type(model).__mro__
    )


def open_transformers(model: Any, name: str, prompt: Prompt | None, trust: bool) -> Answerer:
    """With a prompt the model generates a reply, and without one it classifies."""
    task = "text-generation" if prompt else "text-classification"
    pipeline = _load(model, task, trust) if isinstance(model, str | Path) else model
    if pipeline.task.replace("sentiment-analysis", "text-classification") != task:
        raise InputError(
            f"{name}: is a pipeline for {pipeline.task}. Give one for text-classification, or one "
            f"for text-generation with a {option('prompt')}, or wrap it in a function."
        )

    def classify(texts: Sequence[str]) -> list[Answer]:
        found = pipeline(list(texts), top_k=None, truncation=True, batch_size=_BATCH)
        chances = [{item["label"]: float(item["score"]) for item in own} for own in found]
        return [
            Answer(max(own, key=own.__getitem__), chances=own)
            if classes
            else Answer("", *own.values())  # type: ignore[arg-type]
            for own in chances
        ]

    def generate(texts: Sequence[str]) -> list[Answer]:
        assert prompt is not None
        settings = {"max_new_tokens": _NEW_TOKENS, **prompt.parameters, "return_full_text": False}
        return [
            Answer(pipeline(prompt.messages(t), **settings)[0]["generated_text"]) for t in texts
        ]

    if prompt:
        return Answerer(name, generate, prompt.classes, 1, settings=prompt.model_dump_json())
    labels = tuple(pipeline.model.config.id2label.values())
    classes = labels if len(labels) > 1 else ()  # one output is a score
    return Answerer(name, classify, classes, 4 * _BATCH)


def _load(folder: str | Path, task: str, trust: bool) -> Any:
    """Without trust, neither the folder's code nor a pickle of weights is run."""
    library = require("transformers", extra="transformers", purpose=f"{folder}")
    kind = (
        library.AutoModelForCausalLM
        if task == "text-generation"
        else library.AutoModelForSequenceClassification
    )
    options = {"trust_remote_code": trust, "local_files_only": True}
    try:
        network, loaded = kind.from_pretrained(
            folder, **options, use_safetensors=None if trust else True, output_loading_info=True
        )
        tokenizer = library.AutoTokenizer.from_pretrained(folder, **options)
    except Exception as error:  # of many kinds, from many libraries
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{folder}: cannot be loaded for {task}: {cause}") from error
    if loaded["missing_keys"]:  # which would be filled in at random
        raise InputError(
            f"{folder}: was not trained for {task}. A classifier takes no {option('prompt')}, and "
            "a language model needs one."
        )
    return library.pipeline(task, model=network, tokenizer=tokenizer)
