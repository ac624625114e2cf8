"""Does someone else's report hold up?"""

from butfor._core.api.frames import Data, takes_frames
from butfor._core.results.result import Result
from butfor._core.results.verify import VerifyResult
from butfor._core.runtime.context import open_context
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.settings import documented
from butfor._core.space.schema_file import SchemaSource
from butfor._core.verification.report import check_report


@documented
@takes_frames
def verify(
    report: StrPath | Result,
    *,
    model: object = None,
    data: Data | None = None,
    schema: SchemaSource | None = None,
    case: StrPath | None = None,
    certificate: StrPath | None = None,
    seconds: float = 10.0,
    workers: int | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> VerifyResult:
    """Check a report's hashes, replay its evidence, and work out its figures again.

    The report may also be a result. Inputs are sought where it says, unless they are given.
    """
    named = dict(model=model, data=data, schema=schema, case=case, certificate=certificate)  # noqa: C408
    given = {role: source for role, source in named.items() if source is not None}
    with open_context(seconds=seconds, workers=workers, progress=progress) as context:
        return check_report(report, given, trust, context)
