"""`butfor audit`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import butfor
from butfor._core.cli import options
from butfor._core.errors import InputError

Bands = Annotated[
    list[str] | None,
    Option(metavar="FEATURE=N[,N]", help="Group a number in bands that start here: age=40."),
]
Seconds = Annotated[
    float | None, Option(min=0, metavar="N", help="The time budget.  [default: 10]")
]
MaxFlipped = Annotated[
    float | None, Option(metavar="SHARE", help="Fail if more of the table's rows have a witness.")
]
MaxRate = Annotated[
    float | None, Option(metavar="SHARE", help="Fail if the certified rate is above this.")
]
MinRatio = Annotated[
    float | None, Option(metavar="R", help="Fail if the ratio of approval rates is below this.")
]
Baseline = Annotated[
    Path | None, Option(metavar="OLD.json", help="Show what changed since this earlier audit.")
]
MaxWorse = Annotated[
    float | None, Option(metavar="SHARE", help="Fail if a figure got worse by more than this.")
]


def audit(
    model: options.Model,
    protected: options.Protected,
    data: options.Data = None,
    schema: options.Schema = None,
    label: options.Label = None,
    favorable: options.Favorable = None,
    threshold: options.Threshold = None,
    tolerance: options.Tolerance = None,
    bands: Bands = None,
    where: options.Where = None,
    max_flipped: MaxFlipped = None,
    max_rate: MaxRate = None,
    min_ratio: MinRatio = None,
    baseline: Baseline = None,
    max_worse: MaxWorse = None,
    certificate: options.Certificate = None,
    seconds: Seconds = None,
    boxes: options.Boxes = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    checkpoint: options.Checkpoint = None,
    resume: options.Resume = False,
    trust: options.Trust = False,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Find who would be decided otherwise, and how often.

    The status is 0 when done, 1 if a gate failed, 2 for bad input, and 3 if a gate is undecided.
    """
    from butfor._core.cli.output import Output
    from butfor._core.fairness.auditing.gates import exit_status

    output = Output(json, html, (model, data, schema, certificate))
    with output.progress() as progress:
        result = butfor.audit(
            model,
            protected=protected,
            data=data,
            schema=schema,
            label=label,
            favorable=favorable,
            threshold=threshold,
            tolerance=tolerance,
            bands=dict(map(_read_bands, bands or ())),
            where=where,
            max_flipped=max_flipped,
            max_rate=max_rate,
            min_ratio=min_ratio,
            baseline=baseline,
            max_worse=max_worse,
            certificate=certificate,
            seconds=seconds,
            boxes=boxes,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            checkpoint=checkpoint,
            resume=resume,
            trust=trust,
            progress=progress,
        )
    output.emit(result)
    raise Exit(exit_status(result.gates))


def _read_bands(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.rpartition("=")
    try:
        cuts = [float(number) for number in numbers.split(",")]
    except ValueError:
        cuts = []
    if not name or not cuts:
        raise InputError(f"--bands {text!r} must be a feature and numbers, such as age=40,62.")
    return name.strip(), [int(cut) if cut.is_integer() else cut for cut in cuts]
