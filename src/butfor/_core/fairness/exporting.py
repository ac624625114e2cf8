"""Writes a question for another verifier."""

from collections.abc import Iterable
from pathlib import Path

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.fairness.findings import Findings
from butfor._core.graph.dual import Dual
from butfor._core.runtime.context import Context
from butfor._core.runtime.files import StrPath, check_output, write_atomically


def export_paths(export: StrPath, inputs: Iterable[object]) -> tuple[Path, Path]:
    """Return where the network and the property go, once it is clear that they can."""
    network, taken = Path(export), list(inputs)
    if network.suffix.lower() != ".onnx":
        raise InputError(f"{network}: the dual network is exported as ONNX, so name it .onnx.")
    paths = network, network.with_suffix(".vnnlib")
    for path in paths:
        check_output(path, taken)
    return paths


def export_dual(findings: Findings, context: Context) -> None:
    if findings.options.export is None:
        return
    from butfor._core.formats.vnnlib import onnx_file, vnnlib_file

    problem, paths = findings.problem, export_paths(findings.options.export, ())
    try:
        dual = Dual.of(problem.model.opened(), problem.relation)
        network, question = onnx_file(dual), vnnlib_file(dual)
    except UnsupportedError as error:
        raise InputError(
            f"{problem.model.name}: cannot be exported for a verifier of networks, because {error}."
        ) from error
    write_atomically(paths[0], network)
    write_atomically(paths[1], question)
    findings.parts["exported"] = tuple(map(str, paths))
