"""Why was each refused person refused, and what would have been approved?"""

from collections.abc import Mapping, Sequence

from butfor._core.api.frames import Column, Data, takes_frames
from butfor._core.groups.options import Values
from butfor._core.reasons.applicants import Applicants, Options
from butfor._core.reasons.explaining import explain
from butfor._core.results.provenance import record
from butfor._core.results.reasons import ReasonsResult
from butfor._core.runtime.context import open_context
from butfor._core.runtime.files import validate
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.settings import documented
from butfor._core.space.schema_file import SchemaSource


@documented
@takes_frames
def reasons(
    model: object,
    *,
    data: Data,
    schema: SchemaSource | None = None,
    protected: str | Sequence[str] | None = None,
    fixed: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    label: Column | None = None,
    favorable: Values | None = None,
    threshold: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    wording: Mapping[str, str] | None = None,
    against: str = "cutoff",
    top: int = 4,
    seconds: float | None = None,
    seed: int = 0,
    trust: bool = False,
    progress: OnProgress = silent,
) -> ReasonsResult:
    """Give each refused row its principal reasons, and the smallest change that is approved.

    Ctrl-C ends the work with the rows explained so far. Bad input raises `InputError`.
    """
    provenance = record(locals())
    options = validate(Options, provenance.options, "")
    with open_context(seconds=seconds, seed=seed, workers=1, progress=progress) as context:
        sources = {"model": model, "data": data, "schema": schema}
        applicants = Applicants.load(sources, options, trust, context, seed)
        return explain(applicants, context, provenance)
