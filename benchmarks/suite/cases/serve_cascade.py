"""Paged decode in which all the sequences share a long prefix."""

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


def operations(z: Sizes) -> int:
    return 4 * z["B"] * z["HKV"] * z["G"] * z["D"] * (z["SHARED"] * z["PAGE"] + z["MEAN"])


def bytes_moved(z: Sizes, q: Tensor, length: Tensor, **_: object) -> int:
    return attention_bytes(z, q, z["SHARED"] * z["PAGE"] + int(length.sum()))


def make(z: Sizes) -> Arguments:
    lengths = batches.cascade_lengths(z)
    own_pages = batches.page_count(lengths, z["PAGE"])
    cache = own_pages + z["SHARED"], z["PAGE"], z["HKV"], z["D"]
    return dict(
        q=normal(z["B"], z["HKV"] * z["G"], z["D"], scale=2),
        k=normal(*cache),
        v=normal(*cache),
        prefix=own_pages + torch.randperm(z["SHARED"]).int(),
        **paging(z, lengths),
    )


def truth(
    z: Sizes,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    prefix: Tensor,
    table: Tensor,
    length: Tensor,
    scale: float,
) -> Arguments:
    out = []
    for b, own in enumerate(length.tolist()):
        pages, total = torch.cat([prefix, table[b]]), len(prefix) * z["PAGE"] + own
        keys, values = (cached_rows(cache, pages, total) for cache in (k, v))
        out.append(attend(q[b : b + 1], keys, values, scale))
    return {"out": torch.cat(out)}
