"""Causal prefill with a sliding window and capped scores."""

import itertools
from functools import partial

import torch
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    attend,
    hide,
    ints,
    normal,
)

QUERIES_AT_ONCE = 512


def operations(z: Sizes) -> int:
    lengths = batches.split(z["T"], z["B"])
    scores = sum(min(i + 1, z["WINDOW"]) for length in lengths for i in range(length))
    return 4 * z["HKV"] * z["G"] * z["D"] * scores


def make(z: Sizes) -> Arguments:
    T, HKV, D = z["T"], z["HKV"], z["D"]
    return {
        "q": normal(T, HKV * z["G"], D, scale=4),
        "k": normal(T, HKV, D),
        "v": normal(T, HKV, D),
        "first": ints(batches.prompt_offsets(z)),
        "scale": D**-0.5,
    }


def cap_and_hide(cap: int, hidden: Tensor, scores: Tensor) -> Tensor:
    return hide(hidden, cap * (scores / cap).tanh())


def truth(z: Sizes, q: Tensor, k: Tensor, v: Tensor, first: Tensor, scale: float) -> Arguments:
    out = []
    for low, high in itertools.pairwise(first.tolist()):
        for start in range(low, high, QUERIES_AT_ONCE):
            stop = min(start + QUERIES_AT_ONCE, high)
            queries = torch.arange(start, stop)
            tokens = torch.arange(max(low, start + 1 - z["WINDOW"]), stop)
            age = queries[:, None] - tokens
            edit = partial(cap_and_hide, z["CAP"], (age < 0) | (age >= z["WINDOW"]))
            out.append(attend(q[queries], k[tokens].float(), v[tokens].float(), scale, edit))
    return {"out": torch.cat(out)}
