"""`butfor locate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import butfor
from butfor._core.cli import options, trial_options

Formula = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="combined (the default), muse, muse-released, or sbi or ochiai with a type of impact "
        "and max or mean, as in ochiai-1-max.",
    ),
]
Select = Annotated[float, Option(metavar="SHARE", help="Run this share of the mutants: 0.5.")]
Matrix = Annotated[Path | None, Option(metavar="FILE", help="Write the execution matrix as CSV.")]


def locate(
    model: trial_options.Network,
    data: options.Data = None,
    schema: options.Schema = None,
    label: options.Label = None,
    inputs: trial_options.Inputs = None,
    targets: trial_options.Targets = None,
    task: trial_options.Task = None,
    delta: trial_options.Delta = None,
    threshold: options.Threshold = None,
    protected: trial_options.Protected = None,
    formula: Formula = None,
    select: Select = 1.0,
    matrix: Matrix = None,
    seconds: trial_options.Seconds = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    checkpoint: options.Checkpoint = None,
    resume: options.Resume = False,
    trust: options.Trust = False,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Find the layer and neurons at fault in a network, and what fixes it."""
    from butfor._core.cli.output import Output

    output = Output(json, html, (model, data, schema, inputs, targets, matrix))
    with output.progress() as progress:
        result = butfor.locate(
            model,
            data=data,
            schema=schema,
            label=label,
            inputs=inputs,
            targets=targets,
            task=task,
            delta=delta,
            threshold=threshold,
            protected=protected,
            formula=formula,
            select=select,
            matrix=matrix,
            seconds=seconds,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            checkpoint=checkpoint,
            resume=resume,
            trust=trust,
            progress=progress,
        )
    output.emit(result)
