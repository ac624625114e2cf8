"""`butfor search`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import butfor
from butfor._core.cli import options
from butfor._core.errors import InputError


def _option(metavar: str, help: str, **limits: Any) -> Any:
    return Option(metavar=metavar, help=help, show_default=False, **limits)


Strategy = Annotated[str, Option(metavar="NAME", help="auto, sg, themis, concolic or dual.")]
Tests = Annotated[int | None, _option("N", "Check at most this many individuals.", min=0)]
Calls = Annotated[
    int | None, _option("N", "Send at most this many rows; 20,000 if no budget is given.", min=0)
]
Seconds = Annotated[float | None, _option("N", "The time budget.", min=0)]
DecisionsOnly = Annotated[bool, Option("--decisions-only", help="Make no use of scores.")]
Examples = Annotated[
    int, Option(min=0, metavar="N", help="Witnesses to move toward real rows, replay and show.")
]
Words = Annotated[Path | None, _option("FILE", "For a model of text: words to swap, templates.")]
Text = Annotated[str, Option(metavar="COLUMN", help="For a model of text: the column of texts.")]
Csv = Annotated[
    Path | None, Option("--csv", metavar="FILE", help="Write the witnesses as a table.")
]
Pytest = Annotated[
    Path | None,
    Option("--pytest", metavar="FILE", help="Write tests for the model's next version."),
]
Samples = Annotated[int | None, _option("N", "SG: samples for each local tree.  [default: 5000]")]
Seeds = Annotated[str | None, _option("ORDER", "SG: clustered (default), ordered or random.")]
Clusters = Annotated[int | None, _option("N", "SG: clusters of seeds.  [default: 4]")]
Below = Annotated[float | None, _option("C", "SG: negate below this confidence.  [default: 0.2]")]
From = Annotated[float | None, _option("C", "SG: walk while this confident.  [default: 0.3]")]
NoDirected = Annotated[bool, Option("--sg-no-directed", help="SG: no directed search.")]
NoUndirected = Annotated[bool, Option("--sg-no-undirected", help="SG: no undirected search.")]
UndirectedFirst = Annotated[
    bool, Option("--sg-undirected-first", help="SG: undirected inputs first.")
]
Lazy = Annotated[bool, Option("--sg-lazy", help="SG: fit a tree only once it is needed.")]


def search(
    model: options.Model,
    protected: options.Protected,
    data: options.Data = None,
    schema: options.Schema = None,
    strategy: Strategy = "auto",
    tests: Tests = None,
    calls: Calls = None,
    seconds: Seconds = None,
    decisions_only: DecisionsOnly = False,
    examples: Examples = 12,
    checkpoint: options.Checkpoint = None,
    resume: options.Resume = False,
    words: Words = None,
    text: Text = "text",
    label: options.Label = None,
    favorable: options.Favorable = None,
    threshold: options.Threshold = None,
    tolerance: options.Tolerance = None,
    where: options.Where = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    trust: options.Trust = False,
    json: options.Json = None,
    html: options.Html = None,
    csv: Csv = None,
    pytest: Pytest = None,
    sg_samples: Samples = None,
    sg_seeds: Seeds = None,
    sg_clusters: Clusters = None,
    sg_directed_below: Below = None,
    sg_undirected_from: From = None,
    sg_no_directed: NoDirected = False,
    sg_no_undirected: NoUndirected = False,
    sg_undirected_first: UndirectedFirst = False,
    sg_lazy: Lazy = False,
) -> None:
    """Search a model that can only be called, for many different witnesses."""
    from butfor._core.cli.output import Output
    from butfor._core.runtime.files import check_output, write_atomically

    settings: dict[str, Any] = {
        "samples": sg_samples,
        "seeds": sg_seeds,
        "clusters": sg_clusters,
        "directed_below": sg_directed_below,
        "undirected_from": sg_undirected_from,
        "directed": False if sg_no_directed else None,
        "undirected": False if sg_no_undirected else None,
        "undirected_first": sg_undirected_first or None,
        "lazy": sg_lazy or None,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    if settings and strategy != "sg":
        raise InputError("The --sg options need --strategy sg.")
    taken: list[object] = [model, model.rpartition(":")[0], data, schema, words]
    for path in filter(None, (csv, pytest)):
        check_output(path, taken)
        taken.append(path)
    output = Output(json, html, taken)
    with output.progress() as progress:
        result = butfor.search(
            model,
            protected=protected,
            data=data,
            schema=schema,
            label=label,
            favorable=favorable,
            threshold=threshold,
            tolerance=tolerance,
            where=where,
            words=words,
            text=text,
            strategy=butfor.SG(**settings) if settings else strategy,
            tests=tests,
            calls=calls,
            seconds=seconds,
            decisions_only=decisions_only,
            examples=examples,
            checkpoint=checkpoint,
            resume=resume,
            seed=seed,
            workers=workers,
            trust=trust,
            progress=progress,
        )
    if csv:
        write_atomically(csv, result.to_csv().encode("utf-8-sig"))  # Excel needs the mark
    if pytest:
        # The result's name for a service leaves out any secret in its address.
        write_atomically(pytest, result.to_pytest(result.model, trust=trust))
    output.emit(result)
