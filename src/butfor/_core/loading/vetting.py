"""What may be concluded about a model, settled before any engine runs."""

from dataclasses import dataclass, fields, replace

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
        if self.model.unconfirmed:
            return False
        return not any(variants.schema.features[index].input for index in variants.changed)


@dataclass(eq=False, kw_only=True)
class _Sealed(Model):
    """A model whose graph no prover may see. It runs on its own library, where there is one."""

    inner: GraphModel

    def decide(self, rows: Rows) -> Floats:
        self.calls += len(rows)
        return self.inner.replay(rows)

    def predict(self, rows: Rows) -> Prediction:
        scores = None if self.inner.library else self.inner.graph.evaluate(rows)
        return Prediction(self.decide(rows), scores)


def vet(subject: Subject, budget: Budget, seed: int, progress: OnProgress = silent) -> Vetted:
    """Compare the graph with the model's own library, if that is at hand."""
    model, obstacle, library = subject.model, None, None
    if isinstance(model, OpaqueModel):
        obstacle = "; and ".join(filter(None, [model.reason, model.unconfirmed]))
    elif isinstance(model, GraphModel):
        progress(Progress("Comparing with the model's own library"))
        with budget.paused():  # importing a library is start-up
            library = model.library.name if model.library else None
        if obstacle := model.unconfirmed or compare_with_library(subject, seed):
            shared = {own.name: getattr(model, own.name) for own in fields(Model) if own.init}
            model = _Sealed(**shared, inner=model)
    return Vetted(**vars(replace(subject, model=model)), obstacle=obstacle, library=library)


def confirm_for_proof(subject: Subject, budget: Budget, seed: int) -> str | None:
    """Return None if `fair` or a certificate may be stated, and else why not, to follow "because".

    The subject need not be vetted. This may import Keras, so call it only once a proof is at hand
    or a certificate is asked for. The budget's clock stands still meanwhile.
    """
    model = subject.model
    if model.unconfirmed or not isinstance(model, GraphModel):
        return model.unconfirmed
    with budget.paused():
        library = model.library or model.load_slow_library()
        compared = replace(model, load_library=lambda: library)
        return compare_with_library(replace(subject, model=compared), seed)
