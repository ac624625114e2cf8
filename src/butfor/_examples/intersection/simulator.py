"""Builds the simulator around decision.c, and runs it in wasmtime."""

import atexit
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from butfor._core.errors import ButforError, InputError
from butfor._core.programs.c.toolchain import library_folder
from butfor._core.runtime.extras import require
from butfor._examples.intersection.scene import (
    ACTIONS,
    DRIVERS,
    MAX_CARS,
    MAX_STEP,
    Action,
    Car,
    Driver,
    Part,
    Scene,
)

FOLDER = Path(__file__).parent
LATEST_START = MAX_STEP - 1_000  # which leaves room for the longest run

# In the order of the bits in decision.c, and of `enum Ending` after RUNNING.
OBSERVATIONS = (
    "inside the junction",
    "at its entry",
    "junction free",
    "approaching",
    "object in range",
    "has right of way",
    "others waiting",
    "car entering range",
    "safe to enter",
    "tailgating",
)
Ending = Literal["finished", "crashed", "others crashed", "left the road", "timed out"]

# Optimized, for the sake of training. Without fused or reordered arithmetic, that changes no bit.
_FLAGS = (
    "-target", "wasm32-freestanding", "-O2", "-ffp-contract=off", "-nostdlib", "-Wl,--no-entry",
)  # fmt: skip
_REALS = ("x", "y", "angle", "speed", "acceleration")
_CAR = np.dtype(
    [
        ("present", "?"),
        *((name, "<f4") for name in _REALS),
        *((name, "<i4") for name in ("turn", "signal", "arrived")),
    ],
    align=True,
)
_MOMENT = np.dtype([("step", "<i4"), ("cars", _CAR, MAX_CARS), ("seen", "<u4"), ("action", "<i4")])
_LENGTH = np.dtype("<i4")


class Moment(Part):
    """One step of the log: the cars, what the first one saw, and what it decided."""

    scene: Scene
    seen: tuple[str, ...]
    action: Action


class Log(Part):
    moments: tuple[Moment, ...]
    ending: Ending


def simulate(scene: Scene) -> Log:
    """Run until the first car leaves the map or the road, two cars touch, or time is up."""
    if scene.step > LATEST_START:
        raise InputError(f"A run must start by step {LATEST_START:,}, and so must every arrival.")
    program = _Program()
    address = program.call("log_address")
    first = address + _LENGTH.itemsize
    cars = [tuple(car[name] for name in _CAR.names or ()) for car in scene.coded_cars()]
    program.write(first, np.array([(scene.step, cars, 0, 0)], _MOMENT))
    ending = program.call("run", DRIVERS.index(scene.driver))
    records = program.read(first, _MOMENT, int(program.read(address, _LENGTH, 1)[0]))
    moments = tuple(_moment(record, scene) for record in records)
    return Log(moments=moments, ending=get_args(Ending)[ending - 1])


def learn(driver: Driver, seed: int, episodes: int) -> NDArray[np.float32]:
    """Return a Q-table: a row for each set of observations, and a column for each action."""
    program = _Program()
    address = program.call("train", DRIVERS.index(driver), seed, episodes)
    return program.read(address, np.dtype(("<f4", len(ACTIONS))), 2 ** len(OBSERVATIONS))


def shortest(value: np.float32) -> float:
    """Return the shortest decimal that reads back as the same 32-bit float."""
    return float(np.format_float_scientific(value))


def _moment(record: Any, start: Scene) -> Moment:
    cars = tuple(
        Car.decoded(
            {name: car[name].item() for name in car.dtype.names}
            | {name: shortest(car[name]) for name in _REALS}
        )
        for car in record["cars"][: len(start.cars)]
    )
    return Moment(
        scene=Scene(driver=start.driver, step=int(record["step"]), cars=cars),
        seen=tuple(name for bit, name in enumerate(OBSERVATIONS) if record["seen"] >> bit & 1),
        action=ACTIONS[record["action"]],
    )


class _Program:
    """One instance of the simulator, with a memory of its own."""

    def __init__(self) -> None:
        wasmtime, (engine, module) = _require("wasmtime"), _loaded()
        self._store = wasmtime.Store(engine)
        self._exports = wasmtime.Instance(self._store, module, []).exports(self._store)

    def call(self, name: str, *arguments: int) -> int:
        return int(self._exports[name](self._store, *arguments))

    def write(self, address: int, array: NDArray[Any]) -> None:
        self._exports["memory"].write(self._store, array.tobytes(), address)

    def read(self, address: int, kind: np.dtype[Any], count: int) -> NDArray[Any]:
        end = address + count * kind.itemsize
        return np.frombuffer(self._exports["memory"].read(self._store, address, end), kind)


def check_extra() -> None:
    """Say how to install what the example needs, if any of it is missing."""
    for module in ("wasmtime", "ziglang", "elftools"):
        _require(module)


def _require(module: str) -> ModuleType:
    return require(module, extra="c", purpose="The intersection")


@cache
def _loaded() -> tuple[Any, Any]:
    wasmtime = _require("wasmtime")
    engine = wasmtime.Engine()
    module = wasmtime.Module(engine, _compiled())
    for handle in (engine, module):
        atexit.register(handle.close)  # while wasmtime is still loaded
    return engine, module


def _compiled() -> bytes:
    with tempfile.TemporaryDirectory(prefix="butfor-") as folder:
        target, compiler = Path(folder, "simulator.wasm"), library_folder() / "zig"
        done = subprocess.run(
            [compiler, "cc", *_FLAGS, FOLDER / "learning.c", "-o", target],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=compiler.parent,  # its cache is keyed by the working folder too
        )
        if done.returncode:
            raise ButforError(f"The simulator does not compile.\n{done.stderr}")
        return target.read_bytes()
