"""`butfor prove`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import butfor
from butfor._core.cli import options

Epsilon = Annotated[
    list[str] | None,
    Option(metavar="FEATURE=N[,...]", help="The two may also differ by this much: month=2."),
]
OneWay = Annotated[
    str | None,
    Option(metavar="GROUP", help='Only a loss on joining this group counts, such as "age >= 62".'),
]
Export = Annotated[
    Path | None,
    Option(metavar="FILE.onnx", help="Write the dual network, and a VNN-LIB property beside it."),
]
Seconds = Annotated[
    float | None, Option(min=0, metavar="N", help="The time budget.  [default: 30]")
]


def prove(
    model: options.Model,
    protected: options.Protected,
    schema: options.Schema = None,
    data: options.Data = None,
    label: options.Label = None,
    favorable: options.Favorable = None,
    threshold: options.Threshold = None,
    tolerance: options.Tolerance = None,
    where: options.Where = None,
    epsilon: Epsilon = None,
    one_way: OneWay = None,
    export: Export = None,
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
    """Prove that nobody would be decided otherwise, or show who would.

    After a witness, the rest of the time goes to certifying the rate.
    """
    from butfor._core.cli.output import Output

    exported = (export, export.with_suffix(".vnnlib")) if export and export.name else ()
    output = Output(json, html, (model, data, schema, certificate, *exported))
    with output.progress() as progress:
        result = butfor.prove(
            model,
            protected=protected,
            schema=schema,
            data=data,
            label=label,
            favorable=favorable,
            threshold=threshold,
            tolerance=tolerance,
            where=where,
            epsilon=",".join(epsilon) if epsilon else None,
            one_way=one_way,
            export=export,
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
