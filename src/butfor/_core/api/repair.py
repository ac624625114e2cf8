"""Which part of a network is at fault, and does the fix hold?"""

from collections.abc import Mapping, Sequence

from butfor._core.api.frames import Column, Data, takes_frames
from butfor._core.repair.arrays import ArraySource
from butfor._core.repair.locating import locate_faults
from butfor._core.repair.options import Options
from butfor._core.repair.repairing import write_repair
from butfor._core.results.provenance import record
from butfor._core.results.repair import LocateResult, RepairResult
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.settings import documented
from butfor._core.space.schema import Value
from butfor._core.space.schema_file import SchemaSource


@documented
@takes_frames
def locate(
    model: object,
    *,
    data: Data | None = None,
    schema: SchemaSource | None = None,
    label: Column | None = None,
    inputs: ArraySource | None = None,
    targets: ArraySource | None = None,
    task: str | None = None,
    delta: float | None = None,
    threshold: float | None = None,
    protected: str | Sequence[str] | None = None,
    source: StrPath | None = None,
    formula: str | None = None,
    select: float = 1.0,
    matrix: StrPath | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    trust: bool = False,
    progress: OnProgress = silent,
) -> LocateResult:
    """Say what is wrong with a network and what to change, and rank its layers and neurons.

    The tests are a table with a label (`data`), or arrays (`inputs` and `targets`). With
    `protected`, the failing tests are witnesses. Without `task`, targets are classes if they are
    indices or hold only two whole numbers.

    `matrix` has a line for each mutant and a column for each test. A cell is 1 for impact of type
    1, plus 2 for impact of type 2, and is empty for a nonviable mutant. The first line below the
    header has a 1 for each test that the original fails.
    """
    return locate_faults(Options(**locals()), record(locals()))


@documented
@takes_frames
def repair(
    model: object,
    *,
    out: StrPath,
    data: Data | None = None,
    schema: SchemaSource | None = None,
    label: Column | None = None,
    inputs: ArraySource | None = None,
    targets: ArraySource | None = None,
    task: str | None = None,
    delta: float | None = None,
    threshold: float | None = None,
    protected: str | Sequence[str] | None = None,
    source: StrPath | None = None,
    favorable: Value | None = None,
    min_ratio: float | None = None,
    min_group: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    candidates: Sequence[object] | Mapping[str, object] | None = None,
    max_loss: float = 0.01,
    blind_out: StrPath | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> RepairResult:
    """Write a repaired copy of a model to `out`, in the model's own format.

    Trees and linear models are made to ignore the `protected` features and, with `min_ratio`, to
    approve the groups more alike. The result sets accuracy against that ratio, also for the
    `candidates`, which are other models in a list or by name.

    Without `protected`, a network gets the edits that `locate` confirms. With it, `out` gets the
    network that ignores those features if that costs at most `max_loss` of accuracy (0.01 is one
    point), and else one that is tuned on its witnesses. The result compares both.
    """
    return write_repair(Options(**locals()), record(locals()))
