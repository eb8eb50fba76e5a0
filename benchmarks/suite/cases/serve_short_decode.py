"""Paged decode of two short sequences, whose pages hold each head apart."""

import torch
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    attend,
    attention_bytes,
    cached_rows,
    normal,
    paging,
)


def bytes_moved(z: Sizes, q: Tensor, length: Tensor, **_: object) -> int:
    return attention_bytes(z, q, int(length.sum()))


def make(z: Sizes) -> Arguments:
    lengths = batches.short_lengths(z)
    cache = batches.page_count(lengths, z["PAGE"]), z["HKV"], z["PAGE"], z["D"]
    return dict(
        q=normal(z["B"], z["HKV"] * z["G"], z["D"]),
        k=normal(*cache),
        v=normal(*cache),
        **paging(z, lengths),
    )


def truth(
    z: Sizes, q: Tensor, k: Tensor, v: Tensor, table: Tensor, length: Tensor, scale: float
) -> Arguments:
    out = []
    for b, total in enumerate(length.tolist()):
        keys, values = (cached_rows(cache.transpose(1, 2), table[b], total) for cache in (k, v))
        out.append(attend(q[b : b + 1], keys, values, scale))
    return {"out": torch.cat(out)}
