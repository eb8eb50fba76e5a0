"""Paged attention for a batch of decodes and one chunk of a prompt."""

import itertools
from functools import partial

import torch
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    attend,
    attention_bytes,
    cached_rows,
    hide,
    ints,
    normal,
    paging,
)


def operations(z: Sizes) -> int:
    requests = zip(batches.mixed_new_tokens(z), batches.mixed_lengths(z), strict=True)
    scores = sum(new * length - new * (new - 1) // 2 for new, length in requests)
    return 4 * z["HKV"] * z["G"] * z["D"] * scores


def bytes_moved(z: Sizes, q: Tensor, length: Tensor, **_: object) -> int:
    return attention_bytes(z, q, int(length.sum()))


def make(z: Sizes) -> Arguments:
    lengths = batches.mixed_lengths(z)
    cache = batches.page_count(lengths, z["PAGE"]), z["PAGE"], z["HKV"], z["D"]
    return dict(
        q=normal(z["T"], z["HKV"] * z["G"], z["D"], scale=2),
        k=normal(*cache),
        v=normal(*cache),
        first=ints(batches.offsets(batches.mixed_new_tokens(z))),
        **paging(z, lengths),
    )


def truth(
    z: Sizes,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    table: Tensor,
    length: Tensor,
    first: Tensor,
    scale: float,
) -> Arguments:
    out = []
    for b, (low, high) in enumerate(itertools.pairwise(first.tolist())):
        total = int(length[b])
        keys, values = (cached_rows(cache, table[b], total) for cache in (k, v))
        for queries in torch.arange(low, high).split(256):
            future = torch.arange(total) > (total - high + queries)[:, None]
            out.append(attend(q[queries], keys, values, scale, partial(hide, future)))
    return {"out": torch.cat(out)}
