"""What the tests that launch through the Python package share."""

import math
import types

import torch

SKEWED = [12411, 0, 1, 15, 16, 17, 63, 64, 65, 233, 4095, 4097, 0, 8916, 672, 2]


def bits_after(call):
    out = call.arguments["out"].fill_(math.nan)
    call.launch()
    return out.view(torch.int16).clone()


def memory_of(holder):
    """The bytes of a Workspace, a Plan or Slots, for a test to spoil."""
    block = holder._block
    interface = {"shape": (block.size,), "typestr": "|u1", "data": (block.address, False)}
    array = types.SimpleNamespace(__cuda_array_interface__=interface | {"version": 2})
    return torch.as_tensor(array, device="cuda")
