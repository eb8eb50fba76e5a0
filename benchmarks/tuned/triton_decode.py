"""A baseline: plain split-KV decode attention in Triton, with a second kernel for the merge."""

# Triton reads the kernels' annotations itself, and they cannot be typed.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator, misc"

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from benchmarks.measure import Arguments
from benchmarks.tuned.variants import Variant


@triton.jit(do_not_specialize=["max_pages", "splits"])
def attend(
    q, k, v, table, length, parts, part_lse, scale, max_pages, splits,
    HEADS: tl.constexpr, GROUP: tl.constexpr, ROWS: tl.constexpr, KEY: tl.constexpr,
    VALUE: tl.constexpr, WIDTH: tl.constexpr, PAGE: tl.constexpr, SPLIT: tl.constexpr,
    TILE: tl.constexpr, LATENT: tl.constexpr, CAP: tl.constexpr, WINDOW: tl.constexpr,
):  # fmt: skip
    head, split, b = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    total = tl.load(length + b)
    begin = split * SPLIT
    if WINDOW > 0:
        begin += tl.maximum(total - WINDOW, 0)
    end = tl.minimum(begin + SPLIT, total)
    if begin < end:
        g, d = tl.arange(0, ROWS), tl.arange(0, WIDTH)
        row = b * HEADS + head * GROUP + g
        live = (g < GROUP)[:, None] & (d < VALUE)[None, :]
        query = tl.load(q + row[:, None] * KEY + d[None, :], mask=live, other=0.0)
        if LATENT:
            rest = VALUE + tl.arange(0, KEY - VALUE)
            query_rest = tl.load(
                q + row[:, None] * KEY + rest[None, :], mask=(g < GROUP)[:, None], other=0.0
            )
        top = tl.full([ROWS], -1e30, tl.float32)
        weight = tl.zeros([ROWS], tl.float32)
        out = tl.zeros([ROWS, WIDTH], tl.float32)
        for first in range(begin, end, TILE):
            t = first + tl.arange(0, TILE)
            page = tl.load(table + b * max_pages + t // PAGE, mask=t < end, other=0)
            at = (((page.to(tl.int64) * PAGE + t % PAGE) * (HEADS // GROUP) + head) * KEY)[:, None]
            inside = (t < end)[:, None] & (d < VALUE)[None, :]
            keys = tl.load(k + at + d[None, :], mask=inside, other=0.0).to(query.dtype)
            s = tl.dot(query, tl.trans(keys))
            if LATENT:
                keys_rest = tl.load(k + at + rest[None, :], mask=(t < end)[:, None], other=0.0)
                s = tl.dot(query_rest, tl.trans(keys_rest), s)
                values = keys
            else:
                values = tl.load(v + at + d[None, :], mask=inside, other=0.0).to(query.dtype)
            s *= scale
            if CAP > 0:
                s = CAP * (2 * tl.sigmoid(2 * s / CAP) - 1)
            s = tl.where((t < end)[None, :], s, -float("inf"))
            new_top = tl.maximum(top, tl.max(s, 1))
            p, keep = tl.exp(s - new_top[:, None]), tl.exp(top - new_top)
            weight = weight * keep + tl.sum(p, 1)
            out = tl.dot(p.to(query.dtype), values, out * keep[:, None])
            top = new_top
        slot = row * splits + split
        tl.store(parts + slot[:, None] * VALUE + d[None, :], out / weight[:, None], mask=live)
        tl.store(part_lse + slot, top + tl.log(weight), mask=g < GROUP)


@triton.jit(do_not_specialize=["splits"])
def merge(
    parts, part_lse, length, out, lse, splits,
    HEADS: tl.constexpr, VALUE: tl.constexpr, WIDTH: tl.constexpr, SPLIT: tl.constexpr,
    WINDOW: tl.constexpr,
):  # fmt: skip
    row, d = tl.program_id(0), tl.arange(0, WIDTH)
    total = tl.load(length + row // HEADS)
    if WINDOW > 0:
        total = tl.minimum(total, WINDOW)
    count = tl.cdiv(total, SPLIT)
    top = tl.full([], -1e30, tl.float32)
    weight = tl.full([], 0.0, tl.float32)
    merged = tl.zeros([WIDTH], tl.float32)
    for first in range(0, count, 16):
        split = first + tl.arange(0, 16)
        slot = row * splits + split
        s = tl.load(part_lse + slot, mask=split < count, other=-float("inf"))
        live = (split < count)[:, None] & (d < VALUE)[None, :]
        part = tl.load(parts + slot[:, None] * VALUE + d[None, :], mask=live, other=0.0)
        new_top = tl.maximum(top, tl.max(s, 0))
        p, keep = tl.exp(s - new_top), tl.exp(top - new_top)
        weight = weight * keep + tl.sum(p, 0)
        merged = merged * keep + tl.sum(part * p[:, None], 0)
        top = new_top
    tl.store(out + row * VALUE + d, tl.where(weight > 0, merged / weight, 0.0), mask=d < VALUE)
    tl.store(lse + row, top + tl.log(weight))


def prepare(variant: Variant, arguments: Arguments) -> Callable[[], None]:
    q, table, length, out = (arguments[name] for name in ("q", "table", "length", "out"))
    caches = [arguments[name] for name in variant.cache_names]
    batch, group, split = len(q), variant.heads // variant.cache_heads, 512
    splits = triton.cdiv(variant.window or table.shape[1] * variant.page, split)
    part_lse = torch.empty(batch, variant.heads, splits, device="cuda")
    parts = torch.empty(*part_lse.shape, variant.value_size, device="cuda")
    lse = arguments.get("lse", torch.empty(batch, variant.heads, device="cuda"))
    shared = {
        "HEADS": variant.heads,
        "VALUE": variant.value_size,
        "WIDTH": triton.next_power_of_2(variant.value_size),
        "SPLIT": split,
        "WINDOW": variant.window,
    }

    def call() -> None:
        attend[variant.cache_heads, splits, batch](
            q, caches[0], caches[-1], table, length, parts, part_lse, arguments["scale"],
            table.shape[1], splits, GROUP=group, ROWS=max(16, triton.next_power_of_2(group)),
            KEY=variant.key_size, PAGE=variant.page, TILE=32 if variant.latent else 64,
            LATENT=variant.latent, CAP=variant.soft_cap, **shared,
            num_warps=8 if variant.latent else 4, num_stages=3,
        )  # fmt: skip
        merge[(batch * variant.heads,)](parts, part_lse, length, out, lse, splits, **shared)

    return call
