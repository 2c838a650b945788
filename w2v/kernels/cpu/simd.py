"""A small vector language over LLVM, for the parts of the CPU kernel that must stay in registers.

A function marked `@vector_code` runs once, at compile time. Its Python loops and lists unroll into straight
code, and LLVM lowers that for whichever CPU it finds. Numba functions then call it like any other.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

F32, I32, I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
LINE = 16
"""The number of floats in a cache line."""

# Numba's cache notices edits only in the file of the outermost function. So a hash of all these
# files is part of the name of each `Shape`'s type, and thereby of the cache's key.
_SOURCES = hashlib.sha256(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


def compiled(function: Callable[..., Any], **more_options: Any) -> Any:
    """`njit` for code that allocates nothing: no reference counts, no checks on division, and no GIL."""
    options: dict[str, Any] = {"_nrt": False, "nogil": True, "error_model": "numpy"}
    return njit(function, **options, **more_options)


def native_lanes() -> int:
    """The floats in a vector on this CPU: 16 with AVX-512, else 8 (an AVX2 register, or two of NEON)."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return 16 if "+avx512f" in features else 8


@dataclass(frozen=True)
class Shape:
    """What is constant in a compiled kernel. Each distinct shape is compiled, and cached, on its own."""

    stride: int
    """The number of floats in a table row, with any padding. Rows of whole cache lines train fastest."""
    outputs: int
    """The rows of V trained at once: the centre word and its noise words, or some nodes of a path."""
    cbow: bool
    lanes: int
    """The number of floats in a vector, from `native_lanes`."""
    new_noise: int
    """How many outputs after the first are prefetched, because they are unlikely to be in the cache.

    These are the noise words that a window newly draws from the noise pool, or the low nodes of a path.
    """
    loss: str = ""
    """The name of the loss, for a kernel that has one."""
    scaled: bool = False
    """Whether rows have factors on their learning rate."""

    @property
    def registers(self) -> int:
        """The number of vector registers."""
        return 32 if self.lanes == 16 else 16


class _ShapeType(types.Dummy):
    """A numba type that carries a `Shape`, so that the shape's values are known at compile time."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        super().__init__(f"{shape}@{_SOURCES.hexdigest()[:12]}")


register_model(_ShapeType)(models.OpaqueModel)
typeof_impl.register(Shape)(lambda shape, _: _ShapeType(shape))
unbox(_ShapeType)(lambda _type, _value, c: NativeValue(c.context.get_dummy_value()))


class Value:
    """A vector or scalar, of floats or integers, in the code being built."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value

    @property
    def is_float(self) -> bool:
        return getattr(self.ir.type, "element", self.ir.type) == F32

    def like(self, other: Value | float | Sequence[float]) -> ir.Value:
        """`other` as an LLVM value of this value's type. A single number fills every lane."""
        if isinstance(other, Value):
            return other.ir
        if isinstance(self.ir.type, ir.VectorType) and not isinstance(other, Sequence):
            other = [other] * self.ir.type.count
        if isinstance(other, range):
            other = list(other)
        return ir.Constant(self.ir.type, other)

    def _apply(self, floats: str, integers: str, other: Operand) -> Value:
        operation = getattr(self.builder, floats if self.is_float else integers)
        # `contract` lets LLVM fuse a multiply and an add, and allows no other rewriting.
        flags = ("contract",) if self.is_float else ()
        return Value(self.builder, operation(self.ir, self.like(other), flags=flags))

    def __add__(self, other: Operand) -> Value:
        return self._apply("fadd", "add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._apply("fsub", "sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self._apply("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._apply("fdiv", "sdiv", other)

    def compare(self, relation: str, other: Operand) -> Value:
        """Compare lane by lane, by a relation such as "<". Every comparison with NaN is false."""
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Value(self.builder, compare(relation, self.ir, self.like(other)))

    def where(self, condition: Value, otherwise: Operand) -> Value:
        """This value in the lanes where `condition` holds, and `otherwise` in the rest."""
        return Value(self.builder, self.builder.select(condition.ir, self.ir, self.like(otherwise)))

    def maximum(self, other: Operand) -> Value:
        return self.where(self.compare(">", other), other)

    def minimum(self, other: Operand) -> Value:
        return self.where(self.compare("<", other), other)

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """Pick lanes from this vector followed by `other`."""
        order = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.ir, other.ir, order))

    def spread(self, lanes: int) -> Value:
        """A vector with this scalar in every lane."""
        empty = ir.Constant(ir.VectorType(self.ir.type, 1), ir.Undefined)
        one = Value(self.builder, self.builder.insert_element(empty, self.ir, I32(0)))
        return one.shuffle(one, [0] * lanes)

    def narrowed(self) -> Value:
        """This 64-bit integer as a 32-bit one."""
        return Value(self.builder, self.builder.trunc(self.ir, I32))

    def reinterpret(self) -> Value:
        """The same bits, as integers if they were floats and as floats if they were integers."""
        new_type = ir.VectorType(I32 if self.is_float else F32, self.ir.type.count)
        return Value(self.builder, self.builder.bitcast(self.ir, new_type))


Operand = Value | float | Sequence[float]


class Column(Value):
    """The offset of a vector within a row. In a row without padding, the last vector has fewer `floats`."""

    def __init__(self, offset: Value, floats: int) -> None:
        super().__init__(offset.builder, offset.ir)
        self.floats = floats


class Pointer:
    """The address of an array element.

    At a `Column`, loads and stores keep to its floats, and the other lanes of a load are zero.
    """

    def __init__(
        self, builder: ir.IRBuilder, address: ir.Value, element: ir.Type, floats: int | None = None
    ) -> None:
        self.builder, self.address, self.element, self.floats = builder, address, element, floats

    def __add__(self, offset: Value | int) -> Pointer:
        index = self.builder.sext(offset.ir, I64) if isinstance(offset, Value) else I64(offset)
        address = self.builder.gep(self.address, [index], source_etype=self.element)
        floats = offset.floats if isinstance(offset, Column) else None
        return Pointer(self.builder, address, self.element, floats)

    def _as(self, kind: ir.Type) -> ir.Value:
        return self.builder.bitcast(self.address, kind.as_pointer())

    def load(self, lanes: int | None = None) -> Value:
        """Load a vector of `lanes` elements, or else one scalar."""
        if lanes and self.floats and self.floats < lanes:
            part = self.load(self.floats)
            zeros = Value(self.builder, part.like(0.0))
            return part.shuffle(zeros, [min(lane, self.floats) for lane in range(lanes)])
        kind = ir.VectorType(self.element, lanes) if lanes else self.element
        return Value(self.builder, self.builder.load(self._as(kind), align=4))

    def index(self) -> Value:
        """Load an integer, widened so that offsets made from it hold in tables past 2³¹ cells."""
        return Value(self.builder, self.builder.sext(self.load().ir, I64))

    def store(self, value: Value) -> None:
        if self.floats and self.floats < value.ir.type.count:
            value = value.shuffle(value, range(self.floats))
        self.builder.store(value.ir, self._as(value.ir.type), align=4)

    def add(self, value: Value) -> None:
        """Add a vector to the one in memory."""
        self.store(self.load(value.ir.type.count) + value)

    def prefetch(self, far: bool = False) -> None:
        """Start fetching this cache line for writing, or if `far` only into the second-level cache."""
        address = self._as(ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        prefetch = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        for_writing = 0 if far else 1
        locality = 2 if far else 3
        self.builder.call(prefetch, [address, I32(for_writing), I32(locality), I32(1)])


class Block(NamedTuple):
    """A part of a run-time range. All but its start is known at compile time."""

    start: Value
    length: int
    is_first: bool
    is_last: bool


class Code:
    """Builds the constants, loops and accumulators of one `@vector_code` function."""

    def __init__(self, builder: ir.IRBuilder, shape: Shape) -> None:
        self.builder, self.shape = builder, shape

    def integer(self, number: int) -> Value:
        return Value(self.builder, I64(number))

    def floats(self, numbers: Sequence[float]) -> Value:
        return Value(self.builder, ir.Constant(ir.VectorType(F32, len(numbers)), list(map(float, numbers))))

    def accumulator(self, start: Value | None = None) -> Pointer:
        """A vector on the stack, zero by default, which LLVM moves into a register."""
        start = start or self.floats([0] * self.shape.lanes)
        pointer = Pointer(self.builder, cgutils.alloca_once(self.builder, start.ir.type), F32)
        pointer.store(start)
        return pointer

    def loop(self, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Build a run-time loop over `range(0, stop, step)`, and yield its index once for the body."""
        end = stop.ir if isinstance(stop, Value) else I64(stop)
        with cgutils.for_range_slice(self.builder, I64(0), end, I64(step)) as (index, _):
            yield Value(self.builder, index)

    def blocks(self, total: Value, most: int) -> Iterator[Block]:
        """Cover a run-time `total` with blocks of up to `most`, in a loop that has a body for each kind."""
        for start in self.loop(total, most):
            kind = (total - start).minimum(most + 1) * 2 + start.minimum(1)
            end = self.builder.append_basic_block()
            switch = self.builder.switch(kind.ir, end)
            for left, is_later in product(range(1, most + 2), (False, True)):
                body = self.builder.append_basic_block()
                switch.add_case(I64(left * 2 + is_later), body)
                self.builder.position_at_end(body)
                yield Block(start, min(left, most), is_first=not is_later, is_last=left <= most)
                self.builder.branch(end)
            self.builder.position_at_end(end)

    def tiles(self, total: int, size: int) -> Iterator[tuple[Value, int]]:
        """Cover `total` with (start, length): a run-time loop of full tiles, then the remainder."""
        rest = total % size
        if total >= size:
            for start in self.loop(total - rest, size):
                yield start, size
        if rest:
            yield self.integer(total - rest), rest

    def strips(self, vectors: int = 8) -> Iterator[list[Column]]:
        """Cover a row with runs of up to `vectors` vectors. Each run is a list of its vectors' columns."""
        lanes = self.shape.lanes
        for start, size in self.tiles(self.shape.stride, vectors * lanes):
            yield [Column(start + offset, min(lanes, size - offset)) for offset in range(0, size, lanes)]


def vector_code(build: Callable[..., None]) -> Any:
    """Make `build(code, *arguments)` callable from numba as `name(shape, *arguments)`, inlined.

    Arrays arrive as `Pointer`s and numbers as `Value`s.
    """

    def typed(_typing: Any, shape: _ShapeType, *arguments: Any) -> tuple[Any, Callable[..., None]]:
        packed = types.StarArgTuple.from_types([types.unliteral(kind) for kind in arguments])

        def emit(context: Any, builder: ir.IRBuilder, _signature: Any, values: list[ir.Value]) -> None:
            def wrap(kind: Any, value: ir.Value) -> Pointer | Value:
                if not isinstance(kind, types.Array):
                    return Value(builder, value)
                data = context.make_array(kind)(context, builder, value).data
                return Pointer(builder, data, context.get_data_type(kind.dtype))

            build(Code(builder, shape.shape), *map(wrap, packed, cgutils.unpack_tuple(builder, values[1])))

        return types.void(shape, packed), emit

    typed.__name__ = typed.__qualname__ = build.__name__
    return intrinsic(typed)


def _claim(_typing: Any, counter: Any) -> tuple[Any, Callable[..., ir.Value]]:
    """Atomically add one to `counter[0]`, and return what it held."""

    def emit(context: Any, builder: ir.IRBuilder, _signature: Any, values: list[ir.Value]) -> ir.Value:
        address = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, I64(1), "monotonic")

    return types.int64(counter), emit


claim: Any = intrinsic(_claim)


def _prefetch(_typing: Any, array: Any, index: Any) -> tuple[Any, Callable[..., None]]:
    """Start fetching `array[index]` for writing."""

    def emit(context: Any, builder: ir.IRBuilder, _signature: Any, values: list[ir.Value]) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        (Pointer(builder, data, context.get_data_type(array.dtype)) + Value(builder, values[1])).prefetch()

    return types.void(array, types.int64), emit


prefetch: Any = intrinsic(_prefetch)
