"""The Triton kernels of the folded block. Only imported when one is about to be launched.

Clips are padded (B,T,H,W,4), so a patch is a few aligned vectors of four that are read unchecked.
Its taps are rounded up to a power of two, K values in all, by repeating the first one. Work comes
in tiles of ROWS x COLS positions of one frame; T, H and W are compile-time constants, which makes
every offset within a tile one too. A sum is left in parts, one for each of the n programs.
"""

import triton
import triton.language as tl


@triton.jit
def _tile(
    tile: tl.tensor,
    STEPS: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> tuple:
    """Clip, step, first row and first column of a tile in a (B,STEPS,HEIGHT,WIDTH) grid."""
    across: tl.constexpr = (WIDTH + COLS - 1) // COLS
    down: tl.constexpr = (HEIGHT + ROWS - 1) // ROWS
    frame = tile // (across * down)
    # The clip is the 64-bit part of every address.
    clip = (frame // STEPS).to(tl.int64)
    return clip, frame % STEPS, tile // across % down * ROWS, tile % across * COLS


@triton.jit
def _taps(H: tl.constexpr, W: tl.constexpr, DEPTH: tl.constexpr, K: tl.constexpr) -> tl.tensor:
    """The offsets (K,) of a patch's values from its corner."""
    k = tl.arange(0, K)
    tap = k // 4
    pixel = tl.where(tap < 9 * DEPTH, (tap // 9 * H + tap // 3 % 3) * W + tap % 3, 0)
    return tl.max_contiguous(tl.multiple_of(pixel * 4 + k % 4, 4), 4)


@triton.jit
def _window(index: tl.tensor, H: tl.constexpr, W: tl.constexpr) -> tl.tensor:
    """The offset of a pooling window's member from its corner."""
    return ((index // 4 * H + index // 2 % 2) * W + index % 2) * 4


@triton.jit(do_not_specialize=["tiles", "rounds"])
def patch_products(
    clips: tl.tensor,
    partial: tl.tensor,
    tiles: tl.tensor,
    rounds: tl.tensor,
    T: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    DEPTH: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    RUN: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Sum patches' outer products over ``rounds * RUN`` tiles into ``partial`` (n,K,K)."""
    row, col = tl.arange(0, ROWS * COLS) // COLS, tl.arange(0, ROWS * COLS) % COLS
    offsets = ((row * W + col) * 4)[:, None] + _taps(H, W, DEPTH, K)[None, :]
    total = tl.zeros((K, K), tl.float32)
    for lap in range(rounds):
        # Tensor cores truncate as they add, which would bias one long sum: restart it often.
        products = tl.zeros((K, K), tl.float32)
        for i in range(RUN):
            tile = (tl.program_id(0) * rounds + lap) * RUN + i
            clip, step, top, left = _tile(tile, T - DEPTH + 1, H - 2, W - 2, ROWS, COLS)
            inside = (top + row < H - 2) & (left + col < W - 2) & (tile < tiles)
            corner = clips + (((clip * T + step) * H + top) * W + left) * 4
            patches = tl.load(corner + offsets, mask=inside[:, None], other=0.0)
            products = tl.dot(tl.trans(patches), patches, products, input_precision=PRECISION)
        total += products
    k = tl.arange(0, K)
    tl.store(partial + (tl.program_id(0) * K + k[:, None]) * K + k[None, :], total)


@triton.jit
def conv_relu_pool(
    clips: tl.tensor,
    filters: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    winners: tl.tensor,
    T: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    DEPTH: tl.constexpr,
    K: tl.constexpr,
    SPAN: tl.constexpr,
    OUT: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fill a tile and BLOCK channels of ``out`` and ``winners`` (B,T',H',W',OUT).

    ``filters`` is (OUT,K) and a window is SPAN x 2 x 2. A winner is the index of the largest
    member of its window, or -1 where ReLU stops the gradient.
    """
    steps: tl.constexpr = (T - DEPTH + 1) // SPAN
    height: tl.constexpr = (H - 2) // 2
    width: tl.constexpr = (W - 2) // 2
    row, col = tl.arange(0, ROWS * COLS) // COLS, tl.arange(0, ROWS * COLS) % COLS
    offsets = ((row * W + col) * 8)[:, None] + _taps(H, W, DEPTH, K)[None, :]
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    exists = channel < OUT
    weights = tl.load(
        filters + channel[None, :] * K + tl.arange(0, K)[:, None], mask=exists[None, :], other=0.0
    )

    clip, step, top, left = _tile(tl.program_id(0), steps, height, width, ROWS, COLS)
    inside = (top + row < height) & (left + col < width)
    corner = clips + (((clip * T + step * SPAN) * H + top * 2) * W + left * 2) * 4
    best = tl.full((ROWS * COLS, BLOCK), float("-inf"), tl.float32)
    winner = tl.zeros((ROWS * COLS, BLOCK), tl.int32)
    for index in range(4 * SPAN):
        patches = tl.load(corner + _window(index, H, W) + offsets, mask=inside[:, None], other=0.0)
        y = tl.dot(patches, weights, input_precision=PRECISION)
        winner = tl.where(y > best, index, winner)
        best = tl.maximum(best, y, propagate_nan=tl.PropagateNan.ALL)
    best += tl.load(bias + channel, mask=exists, other=0.0)[None, :]

    first = (((clip * steps + step) * height + top) * width + left) * OUT
    cells = ((row * width + col) * OUT)[:, None] + channel[None, :]
    mask = inside[:, None] & exists[None, :]
    dead = best <= 0
    tl.store(out + first + cells, tl.where(dead, 0.0, best).to(out.dtype.element_ty), mask=mask)
    tl.store(winners + first + cells, tl.where(dead, -1, winner).to(tl.int8), mask=mask)


@triton.jit(do_not_specialize=["tiles", "rounds"])
def filter_gradient(
    clips: tl.tensor,
    grad: tl.tensor,
    winners: tl.tensor,
    partial: tl.tensor,
    tiles: tl.tensor,
    rounds: tl.tensor,
    T: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    DEPTH: tl.constexpr,
    K: tl.constexpr,
    SPAN: tl.constexpr,
    OUT: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Sum the winning patches times ``grad`` over ``rounds`` tiles into ``partial`` (n,OUT,K)."""
    steps: tl.constexpr = (T - DEPTH + 1) // SPAN
    height: tl.constexpr = (H - 2) // 2
    width: tl.constexpr = (W - 2) // 2
    row, col = tl.arange(0, ROWS * COLS) // COLS, tl.arange(0, ROWS * COLS) % COLS
    offsets = ((row * W + col) * 8)[:, None] + _taps(H, W, DEPTH, K)[None, :]
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    exists = channel < OUT
    cells = ((row * width + col) * OUT)[:, None] + channel[None, :]

    total = tl.zeros((BLOCK, K), tl.float32)
    for lap in range(rounds):
        tile = tl.program_id(0) * rounds + lap
        clip, step, top, left = _tile(tile, steps, height, width, ROWS, COLS)
        inside = (top + row < height) & (left + col < width) & (tile < tiles)
        first = (((clip * steps + step) * height + top) * width + left) * OUT
        mask = inside[:, None] & exists[None, :]
        incoming = tl.trans(tl.load(grad + first + cells, mask=mask, other=0.0))
        winner = tl.trans(tl.load(winners + first + cells, mask=mask, other=0))
        corner = clips + (((clip * T + step * SPAN) * H + top * 2) * W + left * 2) * 4
        for index in range(4 * SPAN):
            member = corner + _window(index, H, W)
            patches = tl.load(member + offsets, mask=inside[:, None], other=0.0)
            routed = tl.where(winner == index, incoming, tl.zeros_like(incoming))
            total = tl.dot(routed, patches, total, input_precision=PRECISION)
    rows = tl.program_id(0) * OUT + channel
    tl.store(partial + rows[:, None] * K + tl.arange(0, K)[None, :], total, mask=exists[:, None])
