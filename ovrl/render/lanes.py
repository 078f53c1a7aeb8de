"""Vectors of 16 numbers for numba, whose own vectoriser gives up on loops that look up texels.

Lanes hold float32, int32 or booleans. Operators work lane by lane and accept scalars, as in NumPy.
LLVM splits a vector into whatever registers the processor has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes = Any
"""In annotations: a value that exists only in compiled code."""
Pointer = Any
"""Likewise; `pointer[i]` reads and writes."""

# numba's own annotations do not describe calls from compiled code, nor the options below.
intrinsic: Any = extending.intrinsic
compiled: Any = njit
# For functions that only compiled code calls: without wrappers for Python they compile sooner.
inlined = compiled(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")

_WORD = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.int32: _WORD, types.boolean: ir.IntType(1)}


class _LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _vector(kind))


_FLOATS, _INTS, _MASK = (_LanesType(element) for element in _ELEMENTS)


def _vector(kind: _LanesType) -> Any:
    return ir.VectorType(_ELEMENTS[kind.element], WIDTH)


def _common(*kinds: Any) -> _LanesType:
    elements = [getattr(kind, "element", kind) for kind in kinds]
    if any(isinstance(element, types.Float) for element in elements):
        return _FLOATS
    return _INTS if any(isinstance(element, types.Integer) for element in elements) else _MASK


def _convert(context: Any, builder: Any, value: Any, source: Any, target: _LanesType) -> Any:
    if source == target:
        return value
    if isinstance(source, _LanesType):
        return {_INTS: builder.sitofp, _FLOATS: builder.fptosi}[source](value, _vector(target))
    blank = _vector(target)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, source, target.element), _WORD(0))
    return builder.shuffle_vector(first, blank, _vector(_INTS)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _define(function: Callable[..., Any], emit: Callable[..., Any], result: _LanesType | None = None) -> None:
    """Teach numba a function of two operands, at least one of them lanes."""

    def type_of(a: Any, b: Any) -> _LanesType | None:
        return (result or _common(a, b)) if isinstance(a, _LanesType) or isinstance(b, _LanesType) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        a, b = (_convert(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        return emit(builder, kind == _FLOATS, a, b)

    type_callable(function)(lambda context: type_of)
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *operands)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, floats: bool, a: Any, b: Any) -> Any:
        # Fused multiply-adds only: reordering sums would open cracks between triangles.
        return getattr(builder, f"f{name}")(a, b, flags=["contract"]) if floats else getattr(builder, name)(a, b)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: (builder.fcmp_ordered if floats else builder.icmp_signed)(sign, a, b)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: builder.select(_comparison(sign)(builder, floats, a, b), a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The lesser in each lane; `b` where `a` is NaN."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The greater in each lane; `b` where `a` is NaN."""


_define(minimum, _choice("<"))
_define(maximum, _choice(">"))
for _name in ("add", "sub", "mul", "and_", "or_"):
    _define(getattr(operator, _name), _arithmetic(_name))
for _function, _name in ((operator.truediv, "div"), (operator.lshift, "shl"), (operator.rshift, "ashr")):
    _define(_function, _arithmetic(_name))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define(getattr(operator, _name), _comparison(_sign), _MASK)


def _instruction(result: Any, *operands: Any, emit: Callable[..., Any]) -> Any:
    """What an intrinsic returns: its signature, and code made by `emit(builder, *values)`."""
    return result(*operands), lambda context, builder, signature, values: emit(builder, *values)


def _conversion(source: Any, target: _LanesType) -> Any:
    return target(source), lambda context, builder, signature, values: _convert(
        context, builder, values[0], source, target
    )


@intrinsic
def numbers(typing: Any) -> Any:
    """0 to 15."""
    return _instruction(_INTS, emit=lambda builder: _vector(_INTS)(list(range(WIDTH))))


@intrinsic
def floats(typing: Any, value: Any) -> Any:
    return _conversion(value, _FLOATS)


@intrinsic
def ints(typing: Any, value: Any) -> Any:
    """Rounds towards zero."""
    return _conversion(value, _INTS)


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    kind = _common(yes, no)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_convert(context, builder, *pair, kind) for pair in zip(values[1:], (yes, no), strict=True))
        return builder.select(values[0], *choices)

    return kind(_MASK, yes, no), lower


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    return _instruction(_FLOATS, _FLOATS, emit=lambda builder, x: _call(builder, "floor.v16f32", x.type, x))


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    return _instruction(_INTS, _FLOATS, emit=lambda builder, x: builder.bitcast(x, _vector(_INTS)))


@intrinsic
def least(typing: Any, value: Any) -> Any:
    """The least of 16 positive floats, which sort as their bits do."""

    def emit(builder: Any, x: Any) -> Any:
        bits = _call(builder, "vector.reduce.smin.v16i32", _WORD, builder.bitcast(x, _vector(_INTS)))
        return builder.bitcast(bits, ir.FloatType())

    return _instruction(types.float32, _FLOATS, emit=emit)


@intrinsic
def lane(typing: Any, value: Any, number: Any) -> Any:
    return _instruction(value.element, value, types.int64, emit=lambda builder, x, i: builder.extract_element(x, i))


@intrinsic
def bitset(typing: Any, mask: Any) -> Any:
    """An integer whose bit k is lane k."""
    return _instruction(
        types.int64, _MASK, emit=lambda builder, x: builder.zext(builder.bitcast(x, ir.IntType(WIDTH)), ir.IntType(64))
    )


@intrinsic
def first_bit(typing: Any, bits: Any) -> Any:
    return _instruction(types.int64, types.int64, emit=lambda builder, x: builder.cttz(x, cgutils.true_bit))


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return _instruction(types.int64, types.int64, emit=lambda builder, x: builder.ctpop(x))


@intrinsic
def gather(typing: Any, values: Any, offsets: Any) -> Any:
    """`values[offset]` in each lane."""
    kind = _common(values.dtype)

    def emit(builder: Any, base: Any, at: Any) -> Any:
        addresses = builder.gep(base, [_WORD(0)])  # LLVM takes a vector of offsets here, but llvmlite's check does not
        addresses.indices, addresses.type = [at], ir.VectorType(base.type, WIDTH)
        name = f"masked.gather.v16{'f32' if kind == _FLOATS else 'i32'}.v16p0"
        return _call(
            builder, name, _vector(kind), addresses, _WORD(4), _vector(_MASK)([1] * WIDTH), _vector(kind)(None)
        )

    return _instruction(kind, values, _INTS, emit=emit)


@intrinsic
def elements(typing: Any, vectors: Any) -> Any:
    """An array of float lanes, as floats."""
    kind = types.CPointer(types.float32)
    return _instruction(kind, vectors, emit=lambda builder, at: builder.bitcast(at, ir.FloatType().as_pointer()))


@intrinsic
def store_rgb_block(typing: Any, address: Any, row_bytes: Any, words: Any) -> Any:
    """Write the low three bytes of each lane, as four rows of four pixels."""

    def emit(builder: Any, at: Any, stride: Any, x: Any) -> None:
        octets = builder.bitcast(x, ir.VectorType(ir.IntType(8), 4 * WIDTH))
        for row in range(4):
            kept = ir.VectorType(_WORD, 12)([16 * row + octet for octet in range(16) if octet % 4 < 3])
            pixels = builder.shuffle_vector(octets, octets, kept)
            builder.store(pixels, builder.inttoptr(at, pixels.type.as_pointer()), align=1)
            at = builder.add(at, stride)

    return _instruction(types.void, types.int64, types.int64, _INTS, emit=emit)


@intrinsic
def pointer(typing: Any, address: Any, element: Any) -> Any:
    """The memory at an integer address, as `element`s."""
    kind = types.CPointer(element.instance_type)
    return kind(types.int64, element), lambda context, builder, signature, values: builder.inttoptr(
        values[0], context.get_value_type(kind)
    )


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start reading a cache line that will be wanted soon. Any address is safe."""

    def emit(builder: Any, at: Any) -> None:
        line = builder.inttoptr(at, ir.IntType(8).as_pointer())
        _call(builder, "prefetch.p0", ir.VoidType(), line, _WORD(0), _WORD(3), _WORD(1))

    return _instruction(types.void, types.int64, emit=emit)


@intrinsic(prefer_literal=True)
def local_array(typing: Any, example: Any, length: Any) -> Any:
    """Uninitialised room on the caller's stack for `length` values like `example`."""
    return types.CPointer(example)(example, length), lambda context, builder, signature, values: cgutils.alloca_once(
        builder, values[0].type, size=length.literal_value
    )


@intrinsic
def take_ticket(typing: Any, counter: Any) -> Any:
    """Add one to `counter[0]` atomically, and return what it was."""
    return _instruction(
        types.int64,
        types.CPointer(types.int64),
        emit=lambda builder, at: builder.atomic_rmw("add", at, ir.IntType(64)(1), "monotonic"),
    )
