"""Paged decode attention on batches of skewed lengths, beside Triton and PyTorch."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch

from benchmarks.measure import Arguments, Contender, Job
from benchmarks.tuned import attention
from benchmarks.tuned.programs import Batches
from benchmarks.tuned.variants import VARIANTS, Variant


def torch_flash(variant: Variant, arguments: Arguments) -> Callable[[], None]:
    """PyTorch's kernel takes no page table, so it gets the rows packed, outside the timing."""
    lengths = arguments["length"].tolist()
    keys, values = (
        torch.cat([attention.gather(variant, arguments, name, *at) for at in enumerate(lengths)])
        for name in variant.cache_names
    )
    counts = [n - variant.start(n) for n in lengths]
    firsts = torch.tensor([0, *itertools.accumulate(counts)], dtype=torch.int32, device="cuda")
    rows = torch.arange(len(lengths) + 1, dtype=torch.int32, device="cuda")

    def call() -> None:
        arguments["out"] = torch.ops.aten._flash_attention_forward(
            arguments["q"], keys, values, rows, firsts, 1, max(counts), 0.0, False, False,
            scale=arguments["scale"],
        )[0]  # fmt: skip

    return call


def triton_split(variant: Variant, arguments: Arguments) -> Callable[[], None]:
    from benchmarks.tuned import triton_decode  # only this peer needs Triton

    return triton_decode.prepare(variant, arguments)


def jobs_of(name: str, batches: Batches) -> Iterator[Job]:
    variant = VARIANTS[name]
    peers: dict[str, Contender] = {"triton split-KV": partial(triton_split, variant)}
    if not (variant.latent or variant.soft_cap or variant.float8_cache):
        peers["torch flash, unpaged"] = partial(torch_flash, variant)
    for batch, lengths in batches.items():
        yield replace(attention.job(variant, batch, lengths), peers=peers)
