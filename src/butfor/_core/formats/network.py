"""A network as its file has it, with any shape of input, which can be changed and written back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from butfor._core.errors import InputError
from butfor._core.formats.training import Training
from butfor._core.graph.activations import STANDARD, Activation
from butfor._core.graph.graph import Graph
from butfor._core.runtime.files import StrPath, write_atomically


@dataclass(frozen=True, eq=False)
class Network:
    """`graph` takes float64, folds nothing, and has the file's names as its nodes' sources.

    `serialize` takes that graph after changes to its weights, activations or windows. The nodes of
    a dense layer may also be left out, or be followed by copies with the source "NAME_copy". It
    raises UnsupportedError for a change that the format cannot hold.
    """

    name: str
    graph: Graph
    suffix: str  # of the files that it writes
    serialize: Callable[[Graph], bytes]
    training: Training
    # The standard activations, as the file's own version of its library means them.
    activations: Mapping[str, Activation] = field(
        default_factory=lambda: {name: Activation(name) for name in STANDARD}
    )

    def check_suffix(self, path: StrPath) -> None:
        """Refuse a name under which the model's library would not load the file."""
        if Path(path).suffix.replace(".hdf5", ".h5") != self.suffix:
            raise InputError(f"{path}: must end in {self.suffix}, the format of {self.name}.")

    def write(self, graph: Graph, path: StrPath) -> None:
        self.check_suffix(path)
        write_atomically(path, self.serialize(graph))
