"""Many small matrix products, blocked as in Goto and van de Geijn 2008.

A BLAS waits for the operands of each to arrive from memory. This fetches them during the one before.
"""

from collections.abc import Sequence

from torch import Tensor

from orray.ops.cpu.compiler import IS_AVX2, Kernel
from orray.ops.cpu.language import LANES, Array, Code, Value

BAND = 6  # Rows of the result, one vector wide, whose sums fill 12 of AVX2's 16 registers.
DEPTH = 256  # Rows of a panel: one vector's width of the right operand, which stays in the nearest cache.


def multiply(left: Tensor, right: Tensor, onto: Tensor | None = None) -> Tensor:
    """`left @ right` for (P, M, K) and (P, K, N), each contiguous or transposed; added in place `onto`."""
    if not IS_AVX2:  # Other registers would want other bands.
        return left @ right if onto is None else onto.baddbmm_(left, right)
    out = left.new_empty(*left.shape[:2], right.shape[2]) if onto is None else onto
    flips = [each.stride(2) > 1 for each in (left, right)]
    _multiply(left.mT if flips[0] else left, right.mT if flips[1] else right, out, *flips, onto is not None)
    return out


@Kernel
def _multiply(code: Code, left: Array, right: Array, out: Array, *flags: bool) -> None:
    (flips_left, flips_right, adds), (count, height, vectors) = flags, out.shape
    length, stride = (left.shape[1], height) if flips_left else (left.shape[2] * LANES, 1)
    panel, sums, bands = code.scratch(DEPTH), code.scratch(BAND), (height + BAND - 1) // BAND
    lines = left.shape[1] * left.shape[2] // (vectors * bands) + 1
    for task in code.range(*code.share(count * vectors)):
        product, vector = task // vectors, task % vectors
        later, beside = (task + 1) // vectors, (task + 1) % vectors
        for start in code.range(0, length, DEPTH):
            depth = (length - start).at_most(DEPTH)
            _pack(code, right, (product, start, vector), depth, panel, flips_right)
            steps = depth // bands + 1
            for band in code.range(0, bands):
                # Each band fetches its part of the next panel, and of the next left operand.
                for step in code.range(start + band * steps, start + (band + 1) * steps):
                    right.prefetch((later, beside * LANES, step) if flips_right else (later, step, beside))
                for line in code.range(0, lines):
                    left.prefetch((product + 1, 0, (vector * bands + band) * lines + line))

                rows = [
                    (band * BAND + row).at_most(height - 1) for row in range(BAND)
                ]  # The last may repeat.
                factors = [
                    left.floats((product, start, row) if flips_left else (product, row, start))
                    for row in rows
                ]
                for number, row in enumerate(rows):
                    out.prefetch((product, row, vector))
                    sums[number,] = 0
                for step in code.range(0, depth):
                    for number, factor in enumerate(factors):
                        sums[number,] += factor(step * stride) * panel[step,]
                with code.when(start > (-1 if adds else 0)):
                    for number, row in enumerate(rows):
                        sums[number,] += out[product, row, vector]
                for number, row in enumerate(rows):
                    out[product, row, vector] = sums[number,]


def _pack(code: Code, right: Array, corner: Sequence[Value], depth: Value, panel: Array, flips: bool) -> None:
    product, start, vector = corner
    for step in code.range(0, depth, LANES if flips else 1):
        if flips:
            rows = [right[product, vector * LANES + lane, (start + step) // LANES] for lane in range(LANES)]
            _transpose(rows)
        else:
            rows = [right[product, start + step, vector]]
        for number, row in enumerate(rows):
            panel[step + number,] = row


def _transpose(rows: list[Value]) -> None:
    """Swap each bit of a row's number with that of a lane's."""
    for bit in (1, 2, 4, 8):
        low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
        high = [lane + bit for lane in low]
        for row in (row for row in range(LANES) if not row & bit):
            first, second = rows[row], rows[row + bit]
            rows[row], rows[row + bit] = first.shuffle(second, low), first.shuffle(second, high)
