"""One 32-bit number for each candidate, held in vector registers, so that the whole bank costs what one model does.

Kernels use `+ - * /` on two `Lanes`, or on one and a number. The same code as loops over arrays does not vectorise.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    single = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, WIDTH)(None))


def _lowering(build: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(
            builder, *(_as_vector(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        )

    return generate


def _elementwise(build: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(lambda typing_context, left, right: (_LANES(left, right), _lowering(build)))


def _define(function: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda left, right: _LANES if _LANES in (left, right) else None)
    scalars = (types.Number, types.Boolean)
    for kinds in ((_LanesType, _LanesType), *product([_LanesType], scalars), *product(scalars, [_LanesType])):
        lower_builtin(function, *kinds)(_lowering(build))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


larger, smaller = _elementwise(_larger), _elementwise(_smaller)


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [builder.mul(values[1], values[1].type(WIDTH))]), _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing_context: Any, table: Any, row: Any) -> Any:
    """A row of a C-ordered float32 table that is `WIDTH` wide."""
    return _LANES(table, types.intp), lambda context, builder, *call: builder.load(
        _row(context, builder, *call), align=4
    )


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, table: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, signature, values), align=4)

    return types.void(table, types.intp, _LANES), generate


def _reduction(build: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], WIDTH // 2
        while half:
            partner = ir.VectorType(_INDEX, WIDTH)([lane ^ half for lane in range(WIDTH)])
            vector, half = build(builder, vector, builder.shuffle_vector(vector, vector, partner)), half // 2
        return builder.extract_element(vector, _INDEX(0))

    return intrinsic(lambda typing_context, lanes: (types.float32(_LANES), generate))


total, least = _reduction(ir.IRBuilder.fadd), _reduction(_smaller)
