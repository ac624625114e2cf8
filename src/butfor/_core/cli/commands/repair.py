"""`butfor repair`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import butfor
from butfor._core.cli import options, trial_options

Out = Annotated[Path, Option(metavar="FILE", help="The repaired network, in the model's format.")]
MaxLoss = Annotated[
    float, Option(metavar="SHARE", help="The accuracy that fairness may cost; 0.01 is one point.")
]
BlindOut = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the network that ignores --protected.")
]


def repair(
    model: trial_options.Network,
    out: Out,
    data: options.Data = None,
    schema: options.Schema = None,
    label: options.Label = None,
    inputs: trial_options.Inputs = None,
    targets: trial_options.Targets = None,
    task: trial_options.Task = None,
    delta: trial_options.Delta = None,
    threshold: options.Threshold = None,
    protected: trial_options.Protected = None,
    favorable: options.Favorable = None,
    max_loss: MaxLoss = 0.01,
    blind_out: BlindOut = None,
    seconds: trial_options.Seconds = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    trust: options.Trust = False,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Write a repaired copy of a wrong or unfair network, and compare the two."""
    from butfor._core.cli.output import Output

    output = Output(json, html, (model, data, schema, inputs, targets, out, blind_out))
    with output.progress() as progress:
        result = butfor.repair(
            model,
            out=out,
            data=data,
            schema=schema,
            label=label,
            inputs=inputs,
            targets=targets,
            task=task,
            delta=delta,
            threshold=threshold,
            protected=protected,
            favorable=favorable,
            max_loss=max_loss,
            blind_out=blind_out,
            seconds=seconds,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            trust=trust,
            progress=progress,
        )
    output.emit(result)
