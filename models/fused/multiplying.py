"""A matrix product for small and strided operands, where a call to BLAS costs more than the sums.

numba keeps no block of sums in registers by itself, so that one loop is written as LLVM vectors.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from wattshed.models.fused.compiling import compiled_as
from wattshed.protocol.tensors import Array

_FEATURES = binding.get_host_cpu_features().flatten()
_FEATURES = _FEATURES if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
FEW_ROWS = 4
MANY_ROWS = FEW_ROWS if LANES == 8 else 8  # times three vectors, which must fit the registers
PAIR_ROWS = max(MANY_ROWS, 6)  # times two
NARROW_ROWS = 12  # of at most one vector
DEPTH_AT_ONCE = 128  # so that the right operand stays in the nearest cache

FLOAT, INT, INT32 = ir.FloatType(), ir.IntType(64), ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [one.type for one in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _in_every_lane(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(empty, value, INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, LANES)(None))


def _block(rows: int, vectors: int, *, partial: bool = False) -> Any:
    """Adds a block of the product, from this row and column on.

    Rows past the last repeat it, and a vector past the last column moves back to end there. Either
    stores the same sums twice, which costs far less than AVX2's masked store on AMD.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, left, right = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        first_row, first_column, first_step, end_step = arguments[3:]
        height, width = cgutils.unpack_tuple(builder, total.shape)
        lanes = ir.VectorType(INT32, LANES)(list(range(LANES)))
        columns_left = builder.trunc(builder.sub(width, first_column), INT32)
        inside = builder.icmp_signed("<", lanes, _in_every_lane(builder, columns_left))

        def pointer(array: Any, row: Any, column: Any, kind: Any) -> Any:
            down, along = cgutils.unpack_tuple(builder, array.strides)
            along = INT(4) if kind is VECTOR else along
            offset = builder.add(builder.mul(row, down), builder.mul(column, along))
            start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        def at_most(number: Any, most: Any) -> Any:
            return builder.select(builder.icmp_signed("<", number, most), number, most)

        def vector_at(array: Any, row: Any, vector: int) -> Any:
            column = builder.add(first_column, INT(vector * LANES))
            column = at_most(column, builder.sub(width, INT(LANES))) if vector else column
            return pointer(array, row, column, VECTOR)

        def load(place: Any) -> Any:
            if not partial:
                return builder.load(place, align=4)
            name = f"llvm.masked.load.v{LANES}f32.p0"
            return _call(builder, name, VECTOR, place, INT32(4), inside, VECTOR(None))

        def store(value: Any, place: Any) -> None:
            if partial:
                name = f"llvm.masked.store.v{LANES}f32.p0"
                _call(builder, name, ir.VoidType(), value, place, INT32(4), inside)
            else:
                builder.store(value, place, align=4)

        last = builder.sub(height, INT(1))
        its_rows = [at_most(builder.add(first_row, INT(row)), last) for row in range(rows)]
        cells = list(product(range(rows), range(vectors)))
        places = {(row, n): vector_at(total, its_rows[row], n) for row, n in cells}
        sums = {cell: cgutils.alloca_once_value(builder, load(places[cell])) for cell in cells}
        with cgutils.for_range(builder, end_step, start=first_step) as step:
            across = [load(vector_at(right, step.index, vector)) for vector in range(vectors)]
            for row, its_row in enumerate(its_rows):
                factor = builder.load(pointer(left, its_row, step.index, FLOAT))
                for vector in range(vectors):
                    terms = _in_every_lane(builder, factor), across[vector]
                    so_far, name = sums[row, vector], f"llvm.fmuladd.v{LANES}f32"
                    added = _call(builder, name, VECTOR, *terms, builder.load(so_far))
                    builder.store(added, so_far)
        for cell in cells:
            store(builder.load(sums[cell]), places[cell])

    def typed(_: Any, total: Any, left: Any, right: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        return types.none(total, left, right, *[types.int64] * 4), generate

    return intrinsic(typed)


_tall_3, _short_3, _tall_2 = _block(MANY_ROWS, 3), _block(FEW_ROWS, 3), _block(PAIR_ROWS, 2)
_tall_1, _tall_part = _block(NARROW_ROWS, 1), _block(NARROW_ROWS, 1, partial=True)
ROWS_FOR = (0, NARROW_ROWS, PAIR_ROWS, MANY_ROWS)  # each number of vectors


@compiled_as("void(f4[:, :], f4[:, :], f4[:, :])")
def add_product(total: Array, left: Array, right: Array) -> None:
    """`total += left @ right`. Only `left` may be transposed."""
    (height, width), depth = total.shape, len(right)
    if left.shape != (height, depth) or right.shape[1] != width:
        raise ValueError("the shapes do not fit")
    if width > 1 and height * depth and (total.strides[1] != 4 or right.strides[1] != 4):
        raise ValueError("rows must be contiguous")
    for first in range(0, depth, DEPTH_AT_ONCE):
        column, end = 0, min(first + DEPTH_AT_ONCE, depth)
        while column < width:
            needed = -((column - width) // LANES)
            vectors = 2 if needed == 4 else min(needed, 3)  # so the last is never left alone
            for row in range(0, height, ROWS_FOR[vectors]):
                if vectors == 3 and height - row <= FEW_ROWS:
                    _short_3(total, left, right, row, column, first, end)
                elif vectors == 3:
                    _tall_3(total, left, right, row, column, first, end)
                elif vectors == 2:
                    _tall_2(total, left, right, row, column, first, end)
                elif width == LANES:
                    _tall_1(total, left, right, row, column, first, end)
                else:
                    _tall_part(total, left, right, row, column, first, end)
            column += vectors * LANES


@compiled_as("f4(f4[::1], f4[::1])", fastmath={"contract", "reassoc"})
def dot(left: Array, right: Array) -> np.float32:
    total = np.float32(0)
    for n in range(len(left)):
        total += left[n] * right[n]
    return total
