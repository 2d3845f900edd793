"""What CPU kernels are written in. A kernel is Python that runs once, and leaves LLVM instructions behind.

So Python's own loops and branches are unrolled and decided beforehand, and only `Code`'s loops remain.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import torch
from llvmlite import ir

LANES = 16  # Channels in a vector: one cache line of float32.
INTEGER, POINTER = ir.IntType(64), ir.PointerType()
FLOATS, WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
STORED = {torch.float32: FLOATS, torch.bfloat16: ir.VectorType(ir.IntType(16), LANES)}
ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul"}

type Operand = Value | float
type Index = Sequence[Operand]


@dataclass(eq=False)
class Value:
    """An integer or a vector of floats, known only when the kernel runs; or a comparison of such."""

    builder: ir.IRBuilder
    raw: Any

    def _compute(self, operation: str, other: Operand) -> Value:
        right = _raw(other, self.raw.type)
        if self.raw.type == FLOATS:
            result = getattr(self.builder, ON_FLOATS[operation])(self.raw, right, flags=["contract"])
            return Value(self.builder, result)
        return Value(self.builder, getattr(self.builder, operation)(self.raw, right))

    def _compare(self, relation: str, other: Operand) -> Value:
        on_floats = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        compare = on_floats if self.raw.type == FLOATS else self.builder.icmp_signed
        return Value(self.builder, compare(relation, self.raw, _raw(other, self.raw.type)))

    __add__ = __radd__ = partialmethod(_compute, "add")
    __sub__ = partialmethod(_compute, "sub")
    __mul__ = __rmul__ = partialmethod(_compute, "mul")
    __floordiv__ = partialmethod(_compute, "udiv")
    __mod__ = partialmethod(_compute, "urem")
    __and__ = partialmethod(_compute, "and_")
    __or__ = partialmethod(_compute, "or_")
    __lt__ = partialmethod(_compare, "<")
    __gt__ = partialmethod(_compare, ">")
    differs = partialmethod(_compare, "!=")

    def indexes(self, length: Value) -> Value:
        """Whether this is from 0 to `length` - 1."""
        return Value(self.builder, self.builder.icmp_unsigned("<", self.raw, length.raw))

    def at_most(self, limit: Operand) -> Value:
        return (self > limit).choose(limit, self)

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """These lanes of the two vectors side by side."""
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, WORDS(list(lanes))))

    def choose(self, yes: Operand, no: Operand) -> Value:
        kind = INTEGER if isinstance(self.raw.type, ir.IntType) else FLOATS
        return Value(self.builder, self.builder.select(self.raw, _raw(yes, kind), _raw(no, kind)))


def _raw(operand: Operand, kind: ir.Type) -> Any:
    if isinstance(operand, Value):
        return operand.raw
    return kind([float(operand)] * LANES if kind == FLOATS else int(operand))


@dataclass
class Array:
    """A contiguous tensor, whose last axis counts vectors. Whatever it stores, kernels see float32."""

    builder: ir.IRBuilder
    start: Any
    shape: Sequence[Any]
    dtype: torch.dtype = torch.float32

    def _address(self, index: Index) -> Any:
        offset: Any = 0
        for position, length in zip(index, self.shape, strict=True):
            offset = offset * length + position
        return self.builder.gep(self.start, [_raw(offset, INTEGER)], source_etype=STORED[self.dtype])

    def prefetch(self, index: Index) -> None:
        """Start reading into the second-level cache. The index need not exist."""
        word, module = ir.IntType(32), self.builder.module
        hint = module.declare_intrinsic(
            "llvm.prefetch.p0", fnty=ir.FunctionType(ir.VoidType(), [POINTER, *[word] * 3])
        )
        self.builder.call(hint, [self._address(index), word(0), word(2), word(1)])

    def __getitem__(self, index: Index) -> Value:
        build = self.builder
        vector = build.load(self._address(index), typ=STORED[self.dtype], align=self.dtype.itemsize)
        if self.dtype == torch.bfloat16:
            vector = build.bitcast(build.shl(build.zext(vector, WORDS), WORDS(16)), FLOATS)
        return Value(build, vector)

    def floats(self, index: Index) -> Callable[[Value], Value]:
        """Reads one float32 into every lane, by its distance from `index`, whose last axis counts floats."""
        build, single = self.builder, ir.FloatType()
        first = build.gep(self._address((*index[:-1], 0)), [_raw(index[-1], INTEGER)], source_etype=single)

        def read(distance: Value) -> Value:
            found = build.load(build.gep(first, [distance.raw], source_etype=single), typ=single)
            vector = Value(build, build.insert_element(FLOATS(None), found, INTEGER(0)))
            return vector.shuffle(vector, [0] * LANES)

        return read

    def __setitem__(self, index: Index, value: Operand) -> None:
        build, vector = self.builder, _raw(value, FLOATS)
        if self.dtype == torch.bfloat16:  # To the nearest, and ties to even.
            bits = build.bitcast(vector, WORDS)
            half = build.add(build.and_(build.lshr(bits, WORDS(16)), WORDS(1)), WORDS(0x7FFF))
            vector = build.trunc(build.lshr(build.add(bits, half), WORDS(16)), STORED[self.dtype])
        build.store(vector, self._address(index), align=self.dtype.itemsize)


@dataclass
class Code:
    """The kernel being written, as thread number `thread` of `threads` runs it."""

    builder: ir.IRBuilder
    thread: Value
    threads: Value

    def range(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Value]:
        build, before = self.builder, self.builder.block
        test, body, after = (build.append_basic_block() for _ in range(3))
        build.branch(test)
        build.position_at_end(test)
        counter = Value(build, build.phi(INTEGER))
        counter.raw.add_incoming(_raw(start, INTEGER), before)
        build.cbranch((counter < stop).raw, body, after)
        build.position_at_end(body)
        yield counter
        counter.raw.add_incoming((counter + step).raw, build.block)
        build.branch(test)
        build.position_at_end(after)

    def grid(self, *lengths: Operand) -> Iterator[tuple[Value, ...]]:
        """Nested loops."""
        for first in self.range(0, lengths[0]):
            for rest in self.grid(*lengths[1:]) if lengths[1:] else [()]:
                yield first, *rest

    def share(self, count: Operand) -> tuple[Value, Value]:
        """Where this thread's part of a range starts and stops."""
        return self.thread * count // self.threads, (self.thread + 1) * count // self.threads

    def shared_grid(self, samples: Value, *lengths: Value) -> Iterator[tuple[Value, ...]]:
        """A `grid` split by its first and last axes only, so that threads never meet within a map."""
        *places, vectors = lengths
        start, stop = self.share(samples * vectors)
        for sample in self.range(start // vectors, (stop + vectors - 1) // vectors):
            first, last = start - sample * vectors, stop - sample * vectors
            first, last = (first < 0).choose(0, first), last.at_most(vectors)
            for place in self.grid(*places):
                for vector in self.range(first, last):
                    yield sample, *place, vector

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.raw)

    def scratch(self, *shape: int) -> Array:
        """Vectors on this thread's stack."""
        with self.builder.goto_entry_block():
            start = self.builder.alloca(ir.ArrayType(FLOATS, math.prod(shape)))
        start.type = POINTER
        return Array(self.builder, start, shape)
