# mypy: disable-error-code="untyped-decorator, no-untyped-call"
"""Triton kernels for a transform of one matrix.

A kernel sees a dense tensor as `row_count` rows of `LENGTH` elements that lie `stride` apart.
Products are "tf32x3": three tensor-core products that together have float32 accuracy. Every
hyperparameter is an unspecialized runtime argument, so a new value never compiles a kernel.
"""

import triton
import triton.language as tl


@triton.jit
def locate_tile(
    rows: tl.tensor,
    columns: tl.tensor,
    row_count: tl.tensor,
    stride: tl.tensor,
    LENGTH: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the offsets of a tile's elements, and which of them are in bounds."""
    row_offsets = rows // stride * stride * LENGTH + rows % stride
    offsets = row_offsets[:, None] + columns[None, :] * stride
    return offsets, (rows[:, None] < row_count) & (columns[None, :] < LENGTH)


@triton.jit
def transform_tile(
    tile: tl.tensor,
    basis_pointer: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    LENGTH: tl.constexpr,
    INVERSE: tl.constexpr,
) -> tl.tensor:
    """Multiply `tile` by the block of the transform that maps `inputs` to `outputs`."""
    if INVERSE:
        offsets = inputs[:, None] * LENGTH + outputs[None, :]
    else:
        offsets = inputs[:, None] + outputs[None, :] * LENGTH
    in_bounds = (inputs[:, None] < LENGTH) & (outputs[None, :] < LENGTH)
    block = tl.load(basis_pointer + offsets, in_bounds, 0.0)
    return tl.dot(tile, block, input_precision="tf32x3")


@triton.jit
def mask_tile(
    coefficients: tl.tensor,
    passed: tl.tensor,
    seed_pointer: tl.tensor,
    counters: tl.tensor,
    drop_limit: tl.tensor,
    straight_through: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the masked coefficients and the gradient's mask. A counter gives four draws."""
    drawn = tl.full(coefficients.shape, 1, tl.int32)
    if drop_limit > 0:
        a, b, c, d = tl.randint4x(tl.load(seed_pointer), counters)
        draws = tl.interleave(tl.interleave(a, b), tl.interleave(c, d))
        drawn = ((draws.to(tl.int32, bitcast=True) & 0xFFFFFF) >= drop_limit).to(tl.int32)
    kept = drawn & passed.to(tl.int32)
    gradient_mask = kept | (drawn & straight_through)
    return coefficients * kept.to(tl.float32), gradient_mask.to(tl.int8)  # NaN propagates


@triton.jit
def get_magnitude_bits(values: tl.tensor) -> tl.tensor:
    """Return integers that are ordered as the magnitudes of `values` are, with NaN last."""
    return values.to(tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def find_cut(bits: tl.tensor, size: tl.tensor, kept_count: tl.tensor) -> tl.tensor:
    """Bisect for a cut that only the `kept_count` largest of `bits`, and their ties, reach."""
    cut = 0
    excess = size - kept_count
    bit = 1 << 30
    while (bit > 0) & (excess > 0):
        candidate_excess = tl.sum((bits >= (cut | bit)).to(tl.int32)) - kept_count
        cut = tl.where(candidate_excess >= 0, cut | bit, cut)
        excess = tl.where(candidate_excess >= 0, candidate_excess, excess)
        bit = bit >> 1
    return tl.where(kept_count < size, tl.maximum(cut, 1), 0)  # zeros pass only if all do


@triton.jit(do_not_specialize=["row_count", "drop_limit", "straight_through"])
def round_trip_kernel(
    input_pointer: tl.tensor,
    output_pointer: tl.tensor,
    basis_pointer: tl.tensor,
    mask_pointer: tl.tensor,
    row_count: tl.tensor,
    stride: tl.tensor,
    scale: tl.tensor,
    seed_pointer: tl.tensor,
    tau: tl.tensor,
    drop_limit: tl.tensor,
    straight_through: tl.tensor,
    LENGTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
) -> None:
    """Transform, mask and invert rows that fit in a tile. Without a seed, the mask is an input."""
    rows = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    columns = tl.arange(0, BLOCK_COLUMNS)
    offsets, in_bounds = locate_tile(rows, columns, row_count, stride, LENGTH)
    tile = tl.load(input_pointer + offsets, in_bounds, 0.0).to(tl.float32)
    coefficients = transform_tile(tile, basis_pointer, columns, columns, LENGTH, False)
    if seed_pointer is None:
        coefficients *= tl.load(mask_pointer + offsets, in_bounds, 0).to(tl.float32)
    else:
        counters = rows[:, None] * (BLOCK_COLUMNS // 4) + tl.arange(0, BLOCK_COLUMNS // 4)[None, :]
        passed = tl.abs(coefficients) > tau
        coefficients, gradient_mask = mask_tile(
            coefficients, passed, seed_pointer, counters, drop_limit, straight_through
        )
        tl.store(mask_pointer + offsets, gradient_mask, in_bounds)
    output = transform_tile(coefficients, basis_pointer, columns, columns, LENGTH, True)
    tl.store(output_pointer + offsets, output * scale, in_bounds)


@triton.jit(do_not_specialize=["row_count"])
def transform_kernel(
    input_pointer: tl.tensor,
    output_pointer: tl.tensor,
    basis_pointer: tl.tensor,
    mask_pointer: tl.tensor,
    row_count: tl.tensor,
    stride: tl.tensor,
    scale: tl.tensor,
    INVERSE: tl.constexpr,
    LENGTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
) -> None:
    """Transform or invert rows of any length, and multiply the result by the mask, if given."""
    rows = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    outputs = tl.program_id(1) * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)
    total = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    for start in range(0, LENGTH, BLOCK_COLUMNS):
        inputs = start + tl.arange(0, BLOCK_COLUMNS)
        input_offsets, input_in_bounds = locate_tile(rows, inputs, row_count, stride, LENGTH)
        tile = tl.load(input_pointer + input_offsets, input_in_bounds, 0.0).to(tl.float32)
        total += transform_tile(tile, basis_pointer, inputs, outputs, LENGTH, INVERSE)
    offsets, in_bounds = locate_tile(rows, outputs, row_count, stride, LENGTH)
    if mask_pointer is not None:
        total *= tl.load(mask_pointer + offsets, in_bounds, 0).to(tl.float32)
    tl.store(output_pointer + offsets, total * scale, in_bounds)


@triton.jit(do_not_specialize=["kept_count", "drop_limit", "straight_through"])
def mask_kernel(
    input_pointer: tl.tensor,
    output_pointer: tl.tensor,
    mask_pointer: tl.tensor,
    size: tl.tensor,
    kept_count: tl.tensor,
    seed_pointer: tl.tensor,
    tau: tl.tensor,
    drop_limit: tl.tensor,
    straight_through: tl.tensor,
    BLOCK: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Mask `size` consecutive coefficients per program. A `kept_count` of 0 selects `tau`."""
    first = tl.program_id(0) * size
    cut = 0
    if kept_count > 0:
        sample_indices = tl.arange(0, BLOCK)
        sample = tl.load(input_pointer + first + sample_indices, sample_indices < size, 0.0)
        cut = find_cut(get_magnitude_bits(sample), size, kept_count)
    for chunk_index in range(BLOCK // CHUNK):  # in chunks, which keeps Philox within the registers
        if chunk_index * CHUNK < size:
            indices = chunk_index * CHUNK + tl.arange(0, CHUNK)
            chunk = tl.load(input_pointer + first + indices, indices < size, 0.0)
            passed = tl.where(kept_count > 0, get_magnitude_bits(chunk) >= cut, tl.abs(chunk) > tau)
            first_counter = tl.program_id(0) * (BLOCK // 4) + chunk_index * (CHUNK // 4)
            counters = first_counter + tl.arange(0, CHUNK // 4)
            masked, gradient_mask = mask_tile(
                chunk, passed, seed_pointer, counters, drop_limit, straight_through
            )
            tl.store(output_pointer + first + indices, masked, indices < size)
            tl.store(mask_pointer + first + indices, gradient_mask, indices < size)
