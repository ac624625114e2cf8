"""The loop that takes rows from their masks to the sum of their leaves.

It goes straight to LLVM, which compiles it in a few hundredths of a second. To import Numba and
load a kernel from its cache takes longer than a brief audit spends here, and NumPy is half as
fast. For each row, it does this:

    shared = AND of table[place] for the row's shared places
    for each kind of variant:
        words = shared AND table[place] for the kind's own places
        for each output:
            total = the sum, in order, of values[term, lowest bit of words[word of the term]]
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir

from butfor._core.graph.graph import Tensor
from butfor._core.space.schema import Indices

LANES = 8  # words that are taken together; a table's width is a multiple of this
SLOTS = 65  # values of a term: one for each bit, and the last for a word that has none

_INTEGER, _POINTER = ir.IntType(64), ir.PointerType()
_VECTOR = ir.VectorType(_INTEGER, LANES)
_COUNTS, _ARRAYS = 6, 9
_ROWS, _LOOKUPS = 4, 4  # that are taken together


def add_leaves(
    table: Tensor, shared: Indices, own: Indices, words: Indices, ends: Indices, values: Tensor
) -> Tensor:
    """Return totals (rows, kinds, outputs). The caller vouches that every index is in range.

    `table` is (places, words) of uint64, with every bit set at place 0. `shared` is (lookups,
    rows), `own` (kinds, lookups, rows), `words` (terms,), and `values` (terms, SLOTS). Output i has
    the terms from ends[i] to ends[i + 1], and at least one.
    """
    kinds, lookups, count = own.shape
    rows, width, outputs = _rounded_up(count, _ROWS), table.shape[1], len(ends) - 1
    all_shared = np.zeros((_rounded_up(len(shared), _LOOKUPS), rows), np.int64)
    all_own = np.zeros((kinds, max(1, lookups), rows), np.int64)
    all_shared[: len(shared), :count], all_own[:, :lookups, :count] = shared, own
    totals = np.empty((rows, kinds, outputs), values.dtype)
    arrays = [table, all_shared, all_own, words.astype(np.int64), ends.astype(np.int64), values]
    arrays += [totals, *aligned((2, _ROWS, width))]
    assert all(array.flags.c_contiguous for array in arrays)
    counts = rows, width, len(all_shared), kinds, all_own.shape[1], outputs
    function, _engine = _compiled(values.dtype)  # held, since another thread may replace it
    function(*counts, *(array.ctypes.data for array in arrays))
    return totals[:count]


def aligned(shape: tuple[int, ...]) -> Tensor:
    """Return empty words, of which each LANES lie in one line of the processor's cache."""
    words = np.empty(math.prod(shape) + LANES, np.uint64)
    return words[-words.ctypes.data // 8 % LANES :][: math.prod(shape)].reshape(shape)


def _rounded_up(count: int, multiple: int) -> int:
    return max(1, -(-count // multiple)) * multiple


@cache
def _compiled(dtype: np.dtype[Any]) -> tuple[Callable[..., None], object]:
    """Return the function, which runs without the interpreter's lock, and what holds its code."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    module = _module({4: ir.FloatType(), 8: ir.DoubleType()}[dtype.itemsize])
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * _COUNTS, *[ctypes.c_void_p] * _ARRAYS)
    return signature(engine.get_function_address("add_leaves")), engine


def _module(real: Any) -> Any:
    module = ir.Module()
    signature = ir.FunctionType(ir.VoidType(), [_INTEGER] * _COUNTS + [_POINTER] * _ARRAYS)
    function = ir.Function(module, signature, "add_leaves")
    rows, width, shared_lookups, kinds, own_lookups, outputs = function.args[:_COUNTS]
    table, shared, own, words, ends, values, totals, common, mine = function.args[_COUNTS:]
    code, zero = ir.IRBuilder(function.append_basic_block()), _INTEGER(0)

    def plus(index: Any, more: int) -> Any:
        return code.add(index, _INTEGER(more))

    def flat(outer: Any, size: Any, inner: Any) -> Any:
        return code.add(code.mul(outer, size), inner)

    def address(array: Any, index: Any, element: Any = _INTEGER) -> Any:
        return code.gep(array, [index], source_etype=element)

    def load(array: Any, index: Any, kind: Any = _INTEGER) -> Any:
        return code.load(address(array, index), typ=kind, align=8)

    @contextmanager
    def loop(start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        """Run at least once."""
        before, body, after = code.block, code.append_basic_block(), code.append_basic_block()
        code.branch(body)
        code.position_at_end(body)
        index = code.phi(_INTEGER)
        index.add_incoming(start, before)
        yield index
        index.add_incoming(following := plus(index, step), code.block)
        code.cbranch(code.icmp_signed("<", following, stop), body, after)
        code.position_at_end(after)

    def look_up(target: Any, first: Any, places: Any, count: Any, row: Any, step: int) -> None:
        """target = first AND the table at each of the row's places, `step` of them at a time"""
        with loop(zero, count, step) as lookup:
            source = code.select(code.icmp_signed("==", lookup, zero), first, target)
            taken = (load(places, flat(plus(lookup, more), rows, row)) for more in range(step))
            masks = [address(table, code.mul(place, width)) for place in taken]
            with loop(zero, width, LANES) as at:
                both = reduce(code.and_, (load(part, at, _VECTOR) for part in (source, *masks)))
                code.store(both, address(target, at), align=8)

    def add_up(start: Any, stop: Any) -> list[Any]:
        """Sum the terms for each row of the block. Side by side, the sums do not wait in line."""
        before = code.block
        own_words = [address(mine, code.mul(width, _INTEGER(row))) for row in range(_ROWS)]
        with loop(start, stop) as term:
            sums, added = [code.phi(real) for _ in own_words], []
            word, leaves = load(words, term), address(values, code.mul(term, _INTEGER(SLOTS)), real)
            for total, found in zip(sums, own_words, strict=True):
                bit = code.cttz(load(found, word), ir.IntType(1)(0))
                added.append(code.fadd(total, code.load(address(leaves, bit, real), typ=real)))
                total.add_incoming(real(-0.0), before)
                total.add_incoming(added[-1], code.block)
        return added

    with loop(zero, rows, _ROWS) as block:
        with loop(zero, _INTEGER(_ROWS)) as row:
            target = address(common, code.mul(row, width))
            look_up(target, table, shared, shared_lookups, code.add(block, row), _LOOKUPS)
        with loop(zero, kinds) as kind:
            places = address(own, code.mul(code.mul(kind, own_lookups), rows))
            with loop(zero, _INTEGER(_ROWS)) as row:
                target, first = (address(part, code.mul(row, width)) for part in (mine, common))
                look_up(target, first, places, own_lookups, code.add(block, row), 1)
            with loop(zero, outputs) as output:
                for more, total in enumerate(
                    add_up(load(ends, output), load(ends, plus(output, 1)))
                ):
                    place = flat(flat(plus(block, more), kinds, kind), outputs, output)
                    code.store(total, address(totals, place, real))
    code.ret_void()
    return module
