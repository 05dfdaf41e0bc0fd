"""A vector of floats in one processor register, for the projectors' innermost loops.

numba cannot vectorise an interpolation, whose reads are scattered. Here they are close together, so a run of values is
loaded and shuffled in the register. The code is portable LLVM. Arrays are flat float32, and bounds are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

from DoseReadyLib.arrays import FloatArray

LANES = 16 if "+avx512f" in codegen.get_host_cpu_features() else 8
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_lanes = _Lanes()


def whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def aligned_zeros(count: int) -> FloatArray:
    """Starts on a cache line, and may be read two vectors past `count`."""
    spare = np.zeros(count + 3 * LANES, np.float32)
    return spare[-spare.ctypes.data // 4 % LANES :][: count + 2 * LANES]


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return _lanes(types.float32), lambda context, builder, signature, values: _splat(builder, values[0])


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def add_scaled(_: Any, total: Any, lanes: Any, weight: Any) -> Any:
    """total + lanes × weight."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _multiply_add(builder, values[1], _splat(builder, values[2]), values[0])

    return _lanes(_lanes, _lanes, types.float32), generate


@intrinsic
def increments(_: Any, before: Any, lanes: Any) -> Any:
    """Each lane less the one before it. The last lane of `before` precedes the first."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fsub(values[1], builder.shuffle_vector(*values, _INTS(list(range(LANES - 1, 2 * LANES - 1)))))

    return _lanes(_lanes, _lanes), generate


@intrinsic
def interpolate_lanes(_: Any, array: Any, at: Any, start: Any, step: Any, end: Any) -> Any:
    """`footprints.interpolate` at start, start + step and so on, for a positive step."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, offset, first, pitch, last = values
        zero, limit = _FLOATS(None), _splat(builder, last)
        counting = _FLOATS([float(lane) for lane in range(LANES)])
        places = _multiply_add(builder, counting, _splat(builder, pitch), _splat(builder, first))
        places = builder.select(builder.fcmp_ordered(">", places, zero), places, zero)
        places = builder.select(builder.fcmp_ordered("<", places, limit), places, limit)
        indices = builder.fptosi(places, _INTS)
        fractions = builder.fsub(places, builder.sitofp(indices, _FLOATS))

        def from_run(base: Any) -> tuple[Any, Any]:
            """Right in the lanes whose index lies in the run of values that starts at `base`."""
            within = builder.sub(indices, _splat(builder, base))
            run = builder.add(offset, builder.sext(base, offset.type))
            low, high = (
                _shuffle(builder, builder.load(_address(context, builder, array, data, place), align=4), within)
                for place in (run, builder.add(run, offset.type(1)))
            )
            return _multiply_add(builder, builder.fsub(high, low), fractions, low), within

        lowest = builder.extract_element(indices, _INT(0))
        result = cgutils.alloca_once_value(builder, from_run(lowest)[0])
        # The number of runs follows from the step alone, so that the branch is predicted.
        span = builder.fptosi(builder.fadd(builder.fmul(pitch, pitch.type(LANES - 1)), pitch.type(1.01)), _INT)
        with cgutils.for_range(builder, builder.udiv(span, _INT(LANES))) as loop:
            base = builder.add(lowest, builder.mul(builder.add(loop.index, _INT(1)), _INT(LANES)))
            final = builder.fptosi(last, _INT)
            base = builder.select(builder.icmp_signed("<", base, final), base, final)
            found, within = from_run(base)
            reached = builder.icmp_signed(">=", within, _INTS(None))
            builder.store(builder.select(reached, found, builder.load(result)), result)
        return builder.load(result)

    return _lanes(array, types.intp, types.float32, types.float32, types.float32), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _FLOATS.as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(None)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, _INTS(None))


def _multiply_add(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(first, second, flags=_FUSED), addend, flags=_FUSED)


def _shuffle(builder: Any, lanes: Any, indices: Any) -> Any:
    """lanes[indices % LANES], in the form that LLVM turns into one instruction where the processor has it."""
    wrapped, result = builder.and_(indices, _INTS([LANES - 1] * LANES)), _FLOATS(None)
    for lane in map(_INT, range(LANES)):
        picked = builder.extract_element(lanes, builder.extract_element(wrapped, lane))
        result = builder.insert_element(result, picked, lane)
    return result
