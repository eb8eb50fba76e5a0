"""Mamba's causal convolution over packed prompts, resumed from a pool of states."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    ints,
    normal,
)


def bytes_moved(z: Sizes, resumed: Tensor, **_: object) -> int:
    states = z["B"] + int(resumed.sum())
    return 2 * z["C"] * (2 * z["T"] + z["W"] + (z["W"] - 1) * states)


def make(z: Sizes) -> Arguments:
    return {
        "x": normal(z["T"], z["C"]),
        "weight": normal(z["C"], z["W"], scale=0.5),
        "first": ints(batches.prompt_offsets(z)),
        "slot": torch.randperm(z["SLOTS"])[: z["B"]].int(),
        "resumed": torch.arange(z["B"]) % 3 != 1,
        "pool": normal(z["SLOTS"], z["W"] - 1, z["C"]),
    }


def truth(
    z: Sizes, x: Tensor, weight: Tensor, first: Tensor, slot: Tensor, resumed: Tensor, pool: Tensor
) -> Arguments:
    sums = []
    for b, (low, high) in enumerate(itertools.pairwise(first.tolist())):
        line = torch.cat([pool[slot[b]] * resumed[b], x[low:high]])
        pool[slot[b]] = line[1 - z["W"] :]
        sums.append(sum(line[w : w + high - low].float() * weight[:, w] for w in range(z["W"])))
    return {"y": F.silu(torch.cat(sums)), "pool": pool}
