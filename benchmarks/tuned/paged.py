"""Attention over a paged cache, where each sequence brings its own number of new tokens."""

import math
from collections.abc import Iterator

import torch

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned import attention
from benchmarks.tuned.programs import PAGED

SHAPE = attention.Variant()


def expected(arguments: Arguments, b: int, length: int, queries: torch.Tensor) -> torch.Tensor:
    keys, values = (attention.gather(SHAPE, arguments, name, b, length).float() for name in "kv")
    grouped = queries.float().unflatten(1, (SHAPE.cache_heads, -1))
    scores = arguments["scale"] * torch.einsum("ihgd,thd->hgit", grouped, keys)
    places = torch.arange(length, device="cuda")
    scores.masked_fill_(places > places[length - len(queries) :, None], -math.inf)
    return torch.einsum("hgit,thd->ihgd", scores.softmax(-1), values).flatten(1, 2)


def jobs_of(name: str) -> Iterator[Job]:
    lengths, first = PAGED[name].lengths, PAGED[name].first
    arguments = attention.make_arguments(SHAPE, lengths)
    q = normal(first[-1], SHAPE.heads, SHAPE.key_size)
    wanted = torch.cat(
        [expected(arguments, b, n, q[first[b] : first[b + 1]]) for b, n in enumerate(lengths)]
    )
    arguments |= {
        "q": q,
        "first": torch.tensor(first, dtype=torch.int32, device="cuda"),
        "out": unwritten(*q.shape),
    }
    size = q.nbytes + 2 * sum(lengths) * arguments["k"][0, 0].nbytes
    yield Job("", arguments, lambda found: relative_error(found["out"], wanted), size)
