#!/usr/bin/env python3
"""Times attention over a paged cache where each sequence brings its own number of new tokens."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from functools import partial

import attention
import decode
import runner
import torch
from measure import Arguments, Job, normal, relative_error, unwritten
from toolchain import Program, example

SHAPE = attention.Variant()
MOST_DRAFTED = 4
PROMPT, PROMPT_CHUNK = 4096, 512


def expected(arguments: Arguments, b: int, length: int, queries: torch.Tensor) -> torch.Tensor:
    keys, values = (attention.gather(SHAPE, arguments, name, b, length).float() for name in "kv")
    grouped = queries.float().unflatten(1, (SHAPE.cache_heads, -1))
    scores = arguments["scale"] * torch.einsum("ihgd,thd->hgit", grouped, keys)
    places = torch.arange(length, device="cuda")
    scores.masked_fill_(places > places[length - len(queries) :, None], -math.inf)
    return torch.einsum("hgit,thd->ihgd", scores.softmax(-1), values).flatten(1, 2)


def jobs(name: str, lengths: Sequence[int], first: Sequence[int]) -> Iterator[Job]:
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
    yield Job(name, arguments, lambda found: relative_error(found["out"], wanted), size)


def make_case(name: str, lengths: Sequence[int], counts: Sequence[int]) -> runner.Case:
    first = [0, *itertools.accumulate(map(min, counts, lengths))]
    workload = {
        "B": len(lengths),
        "T": first[-1],
        "MAX_PAGES": math.ceil(max(lengths) / SHAPE.page),
        "length": lengths,
        "first": first,
    }
    program = Program(example("paged_attention"), workload=workload)
    return runner.Case(program, partial(jobs, name, lengths, first))


def cases() -> Iterator[tuple[str, runner.Case]]:
    draw, batches = random.Random(1), decode.skewed_batches()
    for size in (16, 64):
        name = f"heavy-{size}"
        lengths = batches[name]
        drafts = [draw.randint(1, MOST_DRAFTED) for _ in lengths]
        yield f"draft-{size}", make_case(name, lengths, drafts)
        yield f"mixed-{size}", make_case(name, [*lengths, PROMPT], [1] * size + [PROMPT_CHUNK])


if __name__ == "__main__":
    CASES = dict(cases())
    runner.main(CASES, runner.parser(__doc__, CASES, default="all").parse_intermixed_args())
