"""Where a search keeps its journal."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from butfor._core.errors import InputError
from butfor._core.fairness.searching.texts import TextModel, is_remote
from butfor._core.graph.model import GraphModel
from butfor._core.results.result import Provenance
from butfor._core.runtime.checkpoint import open_checkpoint
from butfor._core.runtime.files import StrPath
from butfor._core.search.answers import Answers
from butfor._core.search.journal import Journal


@contextmanager
def journaling(
    answers: Answers, provenance: Provenance, folder: StrPath | None, resume: bool
) -> Iterator[None]:
    """Keep the answers in the user's folder or, if they may be dear, in the cache until the end.

    The file is named for all that the answers depend on, so no other model's are ever used.
    """
    model, source = answers.model, provenance.inputs["model"]
    texts = (
        (model.corpus.texts, model.corpus.codes.tolist()) if isinstance(model, TextModel) else ()
    )
    subject = _digest(model.name, source.sha256, model.schema.model_dump_json(), model.rule, texts)
    named = source.sha256 is not None or is_remote(model)
    dear = is_remote(model) or (math.isfinite(answers.limit) and not isinstance(model, GraphModel))
    question = _digest(subject, provenance.seed, provenance.options["protected"])
    with ExitStack() as stack:
        cached = question if named and dear else ""
        kept = stack.enter_context(open_checkpoint(folder, cached, resume, answers.budget))
        if kept.folder is not None:
            try:
                journal = Journal(kept.folder / f"search-{subject[:32]}.jsonl", model, resume)
                answers.journal = stack.enter_context(closing(journal))
            except InputError:
                if kept.chosen or resume:  # a read-only home must not stop a run that never asked
                    raise
        yield


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
