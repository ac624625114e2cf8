"""How do groups fare in a log of decisions?"""

from collections.abc import Mapping, Sequence

from butfor._core.api.frames import Column, Data, takes_frames
from butfor._core.fairness import disparity as task
from butfor._core.groups.options import Crossings, References, Values
from butfor._core.results.disparity import DisparityResult
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.settings import documented


@documented
@takes_frames
def disparity(
    data: Data,
    *,
    protected: str | Sequence[str],
    decision: Column | None = None,
    score: Column | None = None,
    favorable: Values | None = None,
    threshold: float | None = None,
    label: Column | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    min_ratio: float | None = None,
    max_error_gap: float | None = None,
    reference: References | None = None,
    unknown: Values | None = None,
    min_group: float | None = None,
    cross: Crossings | None = None,
    within: Column | None = None,
    weight: Column | None = None,
    previous: Column | None = None,
    favorable_label: Values | None = None,
    wording: str | None = None,
    template: str | None = None,
    date: str | None = None,
    author: str | None = None,
    organization: str | None = None,
    source: str | None = None,
    period: str | None = None,
    in_use_since: str | None = None,
    progress: OnProgress = silent,
) -> DisparityResult:
    """Compare how groups fare in a table of decisions or scores, without a model.

    The table may also be a DataFrame. Ctrl-C ends the work with the rows read so far. Bad input
    raises `InputError`.
    """
    return task.disparity(locals())
