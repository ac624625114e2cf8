"""What may be concluded about a model, settled before any engine runs."""

from dataclasses import dataclass, replace

from butfor._core.graph.dependence import ignores_variants
from butfor._core.graph.model import GraphModel, Model, Prediction
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.loading.checks import compare_with_library
from butfor._core.loading.subject import Subject
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.schema import Floats, Rows
from butfor._core.space.variants import Variants


@dataclass(frozen=True, eq=False, kw_only=True)
class Vetted(Subject):
    """A subject whose model is a `GraphModel` only if its graph can be trusted."""

    obstacle: str | None  # why there is no such graph, to follow "Nothing is certified, because"
    library: str | None  # the library that the graph agreed with, and that replays witnesses

    def ignores(self, variants: Variants) -> bool:
        """Tell whether structure alone shows that all of anyone's variants get the same score."""
        if isinstance(self.model, GraphModel):
            return ignores_variants(self.model.graph, variants)
        return not any(variants.schema.features[index].input for index in variants.changed)


@dataclass(eq=False, kw_only=True)
class _ByLibrary(Model):
    """A model whose graph was misread, and which therefore runs on its own library alone."""

    misread: GraphModel

    def decide(self, rows: Rows) -> Floats:
        self.calls += len(rows)
        return self.misread.replay(rows)

    def predict(self, rows: Rows) -> Prediction:
        return Prediction(self.decide(rows), None)


def vet(subject: Subject, budget: Budget, seed: int, progress: OnProgress = silent) -> Vetted:
    """Compare the graph with the model's own library, if that is at hand."""
    model, obstacle, library = subject.model, None, None
    if isinstance(model, OpaqueModel):
        obstacle = model.reason
    elif isinstance(model, GraphModel):
        progress(Progress("Comparing with the model's own library"))
        with budget.paused():  # importing a library is start-up
            library = model.library.name if model.library else None
        if obstacle := compare_with_library(subject, seed):
            shared = {"name": model.name, "schema": model.schema, "rule": model.rule}
            model = _ByLibrary(**shared, classes=model.classes, misread=model)  # type: ignore[arg-type]
    return Vetted(**vars(replace(subject, model=model)), obstacle=obstacle, library=library)
