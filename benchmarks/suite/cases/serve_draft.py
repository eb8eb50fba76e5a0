"""Paged attention for a tree of drafted tokens, each of which sees its ancestors."""

import itertools
import random
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    attend,
    attention_bytes,
    cached_rows,
    hide,
    normal,
    paging,
)


def operations(z: Sizes) -> int:
    return 4 * z["B"] * z["DRAFT"] * z["HKV"] * z["G"] * z["D"] * z["MEAN"]


def bytes_moved(z: Sizes, q: Tensor, length: Tensor, **_: object) -> int:
    return attention_bytes(z, q, int(length.sum()))


def random_trees(z: Sizes) -> Tensor:
    draw = random.Random(2)
    sees = torch.eye(z["DRAFT"], dtype=torch.bool).repeat(z["B"], 1, 1)
    for b, token in itertools.product(range(z["B"]), range(1, z["DRAFT"])):
        sees[b, token] |= sees[b, draw.randrange(token)]
    return sees


def make(z: Sizes) -> Arguments:
    lengths = batches.draft_lengths(z)
    cache = batches.page_count(lengths, z["PAGE"]), z["PAGE"], z["HKV"], z["D"]
    return dict(
        q=normal(z["B"], z["DRAFT"], z["HKV"] * z["G"], z["D"], scale=2),
        k=normal(*cache),
        v=normal(*cache),
        sees=random_trees(z),
        **paging(z, lengths),
    )


def truth(
    z: Sizes,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    table: Tensor,
    length: Tensor,
    sees: Tensor,
    scale: float,
) -> Arguments:
    out = []
    for b, total in enumerate(length.tolist()):
        keys, values = (cached_rows(cache, table[b], total) for cache in (k, v))
        hidden = F.pad(~sees[b], (total - z["DRAFT"], 0))
        out.append(attend(q[b], keys, values, scale, partial(hide, hidden)))
    return {"out": torch.stack(out)}
