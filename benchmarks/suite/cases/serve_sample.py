"""Sampling with a temperature, top-k and top-p."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 0.04


def make(z: Sizes) -> Arguments:
    B = z["B"]
    return {
        "logits": 3 * torch.randn(B, z["V"]),
        "temperature": 0.6 + 0.5 * torch.rand(B),
        "top_k": torch.randint(10, z["MOST"] + 1, (B,), dtype=torch.int32),
        "top_p": 0.8 + 0.18 * torch.rand(B),
        "uniform": 0.999 * torch.rand(B),
    }


def peer(
    z: Sizes, logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, uniform: Tensor
) -> Arguments:
    """Ties at either threshold are kept. The draw goes through the tokens in their own order."""
    best = logits.topk(z["MOST"]).values.float()
    x = logits.float()
    last = top_k.long()[:, None] - 1

    def weigh(scores: Tensor) -> Tensor:
        return ((scores - best[:, :1]) / temperature[:, None]).exp()

    w = weigh(x)
    need = top_p[:, None] * (w * (x >= best.gather(1, last))).sum(1, keepdim=True)
    cut = best.gather(1, (weigh(best).cumsum(1) < need).sum(1, keepdim=True).minimum(last))
    below = (w * (x >= cut)).cumsum(1)
    return {"token": (below <= uniform[:, None] * below[:, -1:]).sum(1).int()}
