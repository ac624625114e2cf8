"""Kernels read their arrays as NumPy does, and the cache never serves a stale one."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import butfor
from butfor._core.runtime.kernels import fast_kernel
from butfor._core.runtime.kernels.lanes import at, if_positive, larger, lowest_one, root, total
from butfor._core.runtime.kernels.views import allocate, floats, integers, packed

PROJECT = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "helper.py": """
from butfor._core.runtime.kernels import step
from .constants import FACTOR

@step
def scaled(x):
    return FACTOR * x + 0
""",
    "entry.py": """
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.kernels import compiling, kernel
from project.helper import scaled

@kernel
def answer(x):
    return scaled(x)

with compiling("it", Budget(), lambda _: print("compiled")):
    print(answer(10))
""",
}


def test_the_cache_serves_a_kernel_until_anything_in_it_changes(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    for name, text in PROJECT.items():
        (folder / name).write_text(text)

    def run(before="", **variables):
        variables = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), **variables}
        command = [sys.executable, "-B", "-c", f"{before}\nimport project.entry"]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).split()

    assert run() == ["compiled", "20"]
    assert run() == ["20"]
    (folder / "helper.py").write_text(PROJECT["helper.py"].replace("+ 0", "+ 1"))
    assert run() == ["compiled", "21"]
    (folder / "constants.py").write_text("FACTOR = 3\n")
    assert run() == ["compiled", "31"]
    assert run(NUMBA_CPU_FEATURES="") == ["compiled", "31"]
    assert run("import numba; numba.__version__ += '.1'") == ["compiled", "31"]


class Inner(NamedTuple):
    cube: np.ndarray = floats(2, "rows", 16)
    flags: np.ndarray = floats(3, dtype=bool)


class Outer(NamedTuple):
    scale: float
    count: int
    inner: Inner = Inner()
    small: np.ndarray = floats("rows", dtype=np.uint16)
    out: np.ndarray = integers(3)


def mix(job):
    plane = job.inner.cube[1]
    for row in range(len(plane)):
        own = job.inner.cube[0, row][at(5)] * job.scale - job.small[row]
        plane[row, at(row)] = if_positive(own, root(abs(own)), larger(-own, 1.5)) / job.count
        job.inner.flags[row] = total(own) > 0
    job.out[0], job.out[1], job.out[2] = plane.shape[0], plane.shape[1], lowest_one(job.count << 40)


def test_a_kernel_computes_what_its_python_does():
    plain, compiled = (allocate(Outer(2.5, 12), rows=3) for _ in range(2))
    for job in (plain, compiled):
        job.inner.cube[0], job.small[:] = (
            np.random.default_rng(0).normal(1, size=(3, 16)),
            (0, 1, 9),
        )
    mix(plain)
    compiled = compiled._replace(small=compiled.small.repeat(2)[::2])  # not contiguous
    fast_kernel(mix)(packed(compiled))
    np.testing.assert_allclose(compiled.inner.cube, plain.inner.cube, rtol=1e-13)
    assert compiled.inner.flags.tolist() == plain.inner.flags.tolist() == [True, True, False]
    assert compiled.out.tolist() == plain.out.tolist() == [3, 16, 42]


def test_only_documented_parts_of_numba_are_imported():
    paths = Path(butfor.__file__).parent.rglob("*.py")
    source = "\n".join(path.read_text("utf-8") for path in paths)
    imported = set(re.findall(r"^ *(?:from|import) (numba\S*(?: import event$)?)", source, re.M))
    assert imported == {"numba", "numba.extending", "numba.core import event"}
