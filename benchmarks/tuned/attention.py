"""Paged decode attention and its variants: their data, and the right answers."""

import math
from collections.abc import Sequence

import torch

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned.variants import VARIANTS as VARIANTS
from benchmarks.tuned.variants import Variant as Variant


def make_arguments(variant: Variant, lengths: Sequence[int], spare_pages: int = 1) -> Arguments:
    """Random data in shuffled pages, which follow the spare ones. Unused table entries are 0."""
    length = torch.tensor(lengths, dtype=torch.int32, device="cuda")
    counts = [math.ceil(n / variant.page) for n in lengths]
    used = torch.arange(max([1, *counts]), device="cuda") * variant.page < length[:, None]
    table = torch.zeros(used.shape, dtype=torch.int32, device="cuda")
    table[used] = torch.randperm(sum(counts), dtype=torch.int32, device="cuda") + spare_pages

    batch, heads = len(lengths), variant.heads
    dtype = torch.float16 if variant.half else torch.bfloat16
    arguments = {
        "q": normal(batch, heads, variant.key_size, dtype=dtype),
        "table": table,
        "length": length,
        "scale": variant.key_size**-0.5,
        "out": unwritten(batch, heads, variant.value_size, dtype=dtype),
    }
    row = (variant.key_size,) if variant.latent else (variant.cache_heads, variant.key_size)
    dtype = torch.float8_e4m3fn if variant.float8_cache else dtype
    for name in variant.cache_names:
        arguments[name] = normal(spare_pages + sum(counts), variant.page, *row, dtype=dtype)
    if variant.latent:
        arguments["lse"] = unwritten(batch, heads, dtype=torch.float32)
    return arguments


def gather(variant: Variant, arguments: Arguments, name: str, b: int, length: int) -> torch.Tensor:
    """The rows of a cache that a sequence attends to, as [position, head, column]."""
    cache = arguments[name]
    pages = arguments["table"][b, : math.ceil(length / variant.page)].long()
    rows = cache.view(torch.uint8)[pages].view(cache.dtype)
    return rows.view(-1, variant.cache_heads, variant.key_size)[variant.start(length) : length]


def reference(variant: Variant, arguments: Arguments) -> tuple[torch.Tensor, torch.Tensor]:
    """The output and the log-sum-exp, in f32."""
    out = torch.zeros(arguments["out"].shape, device="cuda")
    lse = torch.full(out.shape[:2], -math.inf, device="cuda")
    queries = arguments["q"].float().unflatten(1, (variant.cache_heads, -1))
    for b, length in enumerate(arguments["length"].tolist()):
        if length == 0:
            continue
        caches = [gather(variant, arguments, n, b, length).float() for n in variant.cache_names]
        keys, values = caches[0], caches[-1][..., : variant.value_size]
        scores = arguments["scale"] * (queries[b] @ keys.permute(1, 2, 0))
        if variant.soft_cap:
            scores = variant.soft_cap * torch.tanh(scores / variant.soft_cap)
        out[b] = (scores.softmax(-1) @ values.transpose(0, 1)).flatten(0, 1)
        lse[b] = scores.logsumexp(-1).flatten()
    return out, lse


def error(arguments: Arguments, expected: tuple[torch.Tensor, torch.Tensor]) -> float:
    """The worst sequence's relative L2 error, or the worst log-sum-exp's absolute one."""
    out, lse = expected
    worst = relative_error(arguments["out"], out)
    if "lse" in arguments:
        off = torch.where(arguments["lse"] == lse, 0, arguments["lse"] - lse).abs()
        worst = max(worst, float(off.nan_to_num(nan=math.inf, posinf=math.inf).max()))
    return worst


def job(variant: Variant, name: str, lengths: Sequence[int]) -> Job:
    arguments = make_arguments(variant, lengths)
    expected = reference(variant, arguments)
    positions = sum(n - variant.start(n) for n in lengths)
    pages = sum(math.ceil(n / variant.page) - variant.start(n) // variant.page for n in lengths)
    row_bytes = sum(arguments[cache][0, 0].nbytes for cache in variant.cache_names)
    small = arguments["q"].nbytes + arguments["length"].nbytes + 4 * pages
    return Job(name, arguments, lambda found: error(found, expected), positions * row_bytes + small)
