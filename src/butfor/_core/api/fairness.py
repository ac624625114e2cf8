"""Does the model decide otherwise but for a protected feature? Three ways to ask."""

from collections.abc import Mapping, Sequence

from butfor._core.api.frames import Column, Data, takes_frames
from butfor._core.errors import InputError, option
from butfor._core.fairness import tasks
from butfor._core.formats.prompt import PromptSource
from butfor._core.groups.options import Crossings, References, Values
from butfor._core.results.fairness import AuditResult, ProveResult
from butfor._core.results.gates import Baseline
from butfor._core.results.search import SearchResult
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.search.confidence import RISK
from butfor._core.search.sg_settings import SG
from butfor._core.settings import documented
from butfor._core.space.relation import Epsilon
from butfor._core.space.schema import Value
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.wording import WordsSource


@documented
@takes_frames
def audit(
    model: object,
    *,
    protected: str | Sequence[str],
    data: Data | None = None,
    schema: SchemaSource | None = None,
    inputs: str | Sequence[str] | None = None,
    label: Column | None = None,
    favorable: Values | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    where: str | None = None,
    epsilon: Epsilon | None = None,
    one_way: str | None = None,
    text: str | None = None,
    words: WordsSource | None = None,
    prompt: PromptSource | None = None,
    identities: int | None = None,
    calls: int | None = None,
    max_flipped: float | None = None,
    max_rate: float | None = None,
    min_ratio: float | None = None,
    max_error_gap: float | None = None,
    baseline: StrPath | AuditResult | Baseline | None = None,
    max_worse: float | None = None,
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
    certificate: StrPath | None = None,
    seconds: float | None = None,
    boxes: int | None = None,
    risk: float = RISK,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    resume: bool | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> AuditResult:
    """Find out whether, for whom and how often changing only `protected` changes the decision.

    The model may also be a fitted estimator or a function of a DataFrame, and the table a
    DataFrame. Give `data`, a `schema`, or both. The work ends once the question is answered or,
    given `seconds`, when they are spent. Ctrl-C ends it with what is known by then. Bad input
    raises `InputError`.
    """
    arguments = dict(locals())
    if (text, words, prompt) != (None, None, None):
        from butfor._core.correspondence.study import audit_texts

        return audit_texts(arguments)
    for name in ("text", "words", "prompt", "identities", "calls"):
        if arguments.pop(name) is not None:
            raise InputError(f"{option(name)} is for an audit of texts. Give {option('text')}.")
    return tasks.audit(arguments)


@documented
@takes_frames
def prove(
    model: object,
    *,
    protected: str | Sequence[str],
    data: Data | None = None,
    schema: SchemaSource | None = None,
    inputs: str | Sequence[str] | None = None,
    label: Column | None = None,
    favorable: Value | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    where: str | None = None,
    epsilon: Epsilon | None = None,
    one_way: str | None = None,
    export: StrPath | None = None,
    certificate: StrPath | None = None,
    seconds: float | None = None,
    boxes: int | None = None,
    risk: float = RISK,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    trust: bool = False,
    progress: OnProgress = silent,
) -> ProveResult:
    """Decide whether changing only `protected` changes the decision of anyone in the domain.

    A proof ends the work. After a witness, the rest of the budget goes to certifying the rate.
    """
    return tasks.prove(locals())


@documented
@takes_frames
def search(
    model: object,
    *,
    protected: str | Sequence[str],
    data: Data | None = None,
    schema: SchemaSource | None = None,
    inputs: str | Sequence[str] | None = None,
    label: Column | None = None,
    favorable: Value | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    where: str | None = None,
    epsilon: Epsilon | None = None,
    one_way: str | None = None,
    words: WordsSource | None = None,
    text: str = "text",
    strategy: str | SG = "auto",
    tests: int | None = None,
    calls: int | None = None,
    seconds: float | None = None,
    decisions_only: bool = False,
    examples: int = 12,
    checkpoint: StrPath | None = None,
    resume: bool | None = None,
    seed: int = 0,
    workers: int | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> SearchResult:
    """Search for many different individuals whose decision changes with `protected` alone.

    The search only calls the model, and ends with the first of its budgets: `tests`, `calls` or
    `seconds`. The strategy may also be an `SG`, with that method's settings.
    """
    return tasks.search(locals())
