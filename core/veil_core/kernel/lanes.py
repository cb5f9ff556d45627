"""Vector instructions for numba: one value holds 16 numbers, and all are worked on at once.

LLVM maps such a value to what the processor has: one AVX-512 register, two of AVX2 or four of
NEON. Every lane runs the same instructions and nothing is reordered, so a result does not depend
on the lane that computed it. No index is checked here.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Lanes: TypeAlias = Any
Value: TypeAlias = Any  # a value in LLVM's code

WIDTH = 16
_INT16, _INT32 = ir.IntType(16), ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, WIDTH))  # type: ignore[no-untyped-call]


_FLOATS, _INTS = _LanesType(types.float32), _LanesType(types.int32)


def _instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Value]], Any]:
    """Turn `emit(builder, *values)` into a function that compiled code can call.

    `result` gives the type returned from the types of the arguments. An array reaches `emit` as
    a function from indices to the address of that element.
    """

    def decorate(emit: Callable[..., Value]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Value:
            def unwrap(kind: Any, value: Value) -> Value:
                if not isinstance(kind, types.Array):
                    return value
                array = context.make_array(kind)(context, builder, value)
                return lambda *at: cgutils.get_item_pointer(context, builder, kind, array, at)

            values = cgutils.unpack_tuple(builder, packed[0])
            return emit(builder, *map(unwrap, signature.args[0], values))

        def typed(_: Any, *kinds: Any) -> Any:
            return result(*kinds)(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(typed)

    return decorate


@_instruction(lambda number: _LanesType(number))
def spread(builder: Any, number: Value) -> Value:
    """One number in every lane."""
    return _spread(builder, number)


@_instruction(lambda array, *_: _LanesType(array.dtype))
def spread_from(builder: Any, array: Any, *at: Value) -> Value:
    """`spread(array[at])`, with no test for a negative index."""
    return _spread(builder, builder.load(array(*at)))


@_instruction(lambda array, *_: _LanesType(array.dtype))
def load(builder: Any, array: Any, *at: Value) -> Value:
    """The 16 numbers from `array[at]` on."""
    return builder.load(_as_vector(builder, array(*at), WIDTH), align=4)


@_instruction(lambda *_: types.void)
def store(builder: Any, lanes: Value, array: Any, *at: Value) -> None:
    builder.store(lanes, _as_vector(builder, array(*at), WIDTH), align=4)


@_instruction(lambda *_: types.void)
def scatter(builder: Any, lanes: Value, picks: Any, at: Value, array: Any) -> None:
    """`array[picks[at : at + 16]] = lanes`."""
    for lane in range(WIDTH):
        place = array(builder.load(picks(builder.add(at, at.type(lane)))))
        builder.store(builder.extract_element(lanes, _INT32(lane)), place)


@_instruction(lambda a, b: a)
def add(builder: Any, a: Value, b: Value) -> Value:
    return builder.add(a, b) if _holds_ints(a) else builder.fadd(a, b)


@_instruction(lambda *_: _FLOATS)
def add_product(builder: Any, total: Value, a: Value, b: Value) -> Value:
    return _call(builder, "fmuladd", a, b, total)


@_instruction(lambda *_: _FLOATS)
def add_squared_gap(builder: Any, total: Value, a: Value, b: Value) -> Value:
    gap = builder.fsub(a, b)
    return _call(builder, "fmuladd", gap, gap, total)


@_instruction(lambda *_: _INTS)
def add_pair_products(builder: Any, total: Value, a: Value, b: Value) -> Value:
    """`total + a[0] * b[0] + a[1] * b[1]`, where each lane of `a` and `b` holds two int16."""
    narrow, wide = ir.VectorType(_INT16, 2 * WIDTH), ir.VectorType(_INT32, 2 * WIDTH)
    products = builder.mul(*(builder.sext(builder.bitcast(x, narrow), wide) for x in (a, b)))
    halves = (_shuffle(builder, products, products, range(i, 2 * WIDTH, 2)) for i in (0, 1))
    return builder.add(total, builder.add(*halves))


@_instruction(lambda *_: _INTS)
def keep_and_set_bits(builder: Any, lanes: Value, kept: Value, set_: Value) -> Value:
    return builder.or_(builder.and_(lanes, kept), set_)


@_instruction(lambda *_: _FLOATS)
def as_floats(builder: Any, lanes: Value) -> Value:
    return builder.sitofp(lanes, ir.VectorType(ir.FloatType(), WIDTH))


@_instruction(lambda *_: _FLOATS)
def root(builder: Any, lanes: Value) -> Value:
    return _call(builder, "sqrt", lanes)


@_instruction(lambda lanes: types.float32)
def largest(builder: Any, lanes: Value) -> Value:
    kind = ir.FunctionType(ir.FloatType(), [lanes.type])
    name = f"llvm.vector.reduce.fmax.v{WIDTH}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])


@_instruction(lambda a, b, then, otherwise: then)
def if_less(builder: Any, a: Value, b: Value, then: Value, otherwise: Value) -> Value:
    """`then` in the lanes where `a < b`, which is false of NaN, and `otherwise` in the rest."""
    return builder.select(_less(builder, a, b), then, otherwise)


@_instruction(lambda *_: types.int64)
def bits_if_less(builder: Any, a: Value, b: Value) -> Value:
    """Bit i is set if `a < b` in lane i."""
    return builder.zext(builder.bitcast(_less(builder, a, b), _INT16), ir.IntType(64))


@_instruction(lambda *_: types.int64)
def list_set_bits(
    builder: Any, byte: Value, first: Value, table: Any, out: Any, at: Value
) -> Value:
    """`out[at : at + 8] = first + table[byte]`. Returns how many of `byte`'s bits are set."""
    places = builder.load(_as_vector(builder, table(byte, byte.type(0)), 8), align=1)
    places = builder.zext(places, ir.VectorType(first.type, 8))
    rows = builder.add(places, _spread(builder, first, 8))
    builder.store(rows, _as_vector(builder, out(at), 8), align=8)
    return builder.ctpop(byte)


@_instruction(lambda *_: types.void)
def add_four(
    builder: Any, totals: Any, cell: Value, weight: Value, rows: Any, row: Value, column: Value
) -> None:
    """`totals[cell] += weight * rows[row]`, in float64, for four columns from `column` on."""
    values = builder.load(_as_vector(builder, rows(row, column), 4), align=4)
    values = builder.fpext(values, ir.VectorType(weight.type, 4))
    place = _as_vector(builder, totals(cell, column), 4)
    weighted = builder.fmul(values, _spread(builder, weight, 4))
    builder.store(builder.fadd(builder.load(place, align=8), weighted), place, align=8)


@_instruction(lambda *_: types.void)
def prefetch(builder: Any, array: Any, *at: Value) -> None:
    """Start to bring `array[at]` into the cache."""
    address = builder.bitcast(array(*at), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    to_read, every_level, data = _INT32(0), _INT32(3), _INT32(1)
    builder.call(function, [address, to_read, every_level, data])


@_instruction(lambda *_: types.void)
def transpose(builder: Any, rows: Any, width: Value, picks: Any, at: Value, tile: Any) -> None:
    """`tile[:] = rows[picks[at : at + 16]].T`, for rows whose width is a multiple of four."""
    number = width.type

    def join(parts: list[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        left, right = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
        return _shuffle(builder, left, right, range(2 * left.type.count))

    def interleave(a: Value, b: Value, half: int) -> Value:
        # Staying within each run of four lanes makes this one instruction on every processor.
        lanes = [run + 2 * half + i for run in range(0, WIDTH, 4) for i in (0, 1)]
        return _shuffle(builder, a, b, [lane + side for lane in lanes for side in (0, WIDTH)])

    picked = [builder.load(picks(builder.add(at, number(lane)))) for lane in range(WIDTH)]
    with cgutils.for_range_slice(builder, number(0), width, number(4)) as (column, _):
        fours = [builder.load(_as_vector(builder, rows(row, column), 4), align=4) for row in picked]
        mixed = [join(fours[i::4]) for i in range(4)]
        for _ in range(2):
            mixed = [interleave(mixed[i], mixed[i + 2], half) for i in (0, 1) for half in (0, 1)]
        for i, lanes in enumerate(mixed):
            place = tile(builder.add(column, number(i)), number(0))
            builder.store(lanes, _as_vector(builder, place, WIDTH), align=4)


def _holds_ints(lanes: Value) -> bool:
    return isinstance(lanes.type.element, ir.IntType)


def _less(builder: Any, a: Value, b: Value) -> Value:
    compare = builder.icmp_signed if _holds_ints(a) else builder.fcmp_ordered
    return compare("<", a, b)


def _as_vector(builder: Any, address: Value, length: int) -> Value:
    return builder.bitcast(address, ir.VectorType(address.type.pointee, length).as_pointer())


def _shuffle(builder: Any, a: Value, b: Value, lanes: Iterable[int]) -> Value:
    order = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(order))(order))


def _spread(builder: Any, number: Value, length: int = WIDTH) -> Value:
    first = builder.insert_element(ir.VectorType(number.type, length)(None), number, _INT32(0))
    return _shuffle(builder, first, first, [0] * length)


def _call(builder: Any, name: str, *values: Value) -> Value:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    # "convergent" stops LLVM from unrolling the loop around the call. Unrolled, the distance loop
    # runs out of AVX2 registers and takes nearly twice as long.
    return builder.call(function, values, attrs=("convergent",))
