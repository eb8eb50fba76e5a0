"""The top-k experts of each token, and their weights."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-4


def make(z: Sizes) -> Arguments:
    return {"logits": torch.randn(z["T"], z["E"])}


def peer(z: Sizes, logits: Tensor) -> Arguments:
    best, expert = logits.topk(z["K"])
    return {"expert": expert.int(), "weight": best.softmax(1)}
