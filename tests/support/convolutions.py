"""The convolutions that examples/conv/ is tested on, and what they compute, in NumPy."""

import itertools
from dataclasses import replace

import numpy as np

from benchmarks.tuned.convolution import PASSES, Convolution

PLANE = Convolution("forward", batch=2, sides=(7, 10), groups=2, inputs=32, outputs=64)
VOLUME = Convolution("forward", batch=1, sides=(3, 5, 6), groups=1, inputs=64, outputs=32)

SHAPES = {
    "plane": PLANE,
    "strided": replace(PLANE, sides=(9, 12), stride=2, half=True),
    "dilated": replace(PLANE, groups=1, dilation=2, padding=2),
    "pointwise": replace(PLANE, taps=1, padding=0, inputs=24, outputs=40),
    "depthwise": replace(PLANE, groups=24, inputs=1, outputs=1),
    "three-channels": replace(PLANE, groups=1, inputs=3, outputs=16, taps=5, stride=2, padding=2),
    "volume": VOLUME,
    "volume-sparse": replace(VOLUME, sides=(7, 6, 9), groups=2, inputs=16, stride=2, dilation=2),
    "volume-depthwise": replace(VOLUME, groups=8, inputs=1, outputs=2, padding=0, half=True),
    "volume-three-channels": replace(VOLUME, inputs=3, outputs=8, taps=2),
}
CALLS = {
    f"{name}-{kind}": replace(shape, kind=kind) for name, shape in SHAPES.items() for kind in PASSES
}


def convolve(call, **given):
    """The tensor that the call computes, a tap at a time."""
    names, computed = PASSES[call.kind]
    image, weight, out = (
        given.get(name, np.zeros(shape)) for name, shape in zip(names, call.shapes(), strict=True)
    )
    padded = np.pad(image, [(0, 0), *[(call.padding,) * 2] * len(call.sides), (0, 0)])
    pixels = padded.reshape(*padded.shape[:-1], call.groups, call.inputs)
    results = out.reshape(*out.shape[:-1], call.groups, call.outputs)
    filters = weight.reshape(call.groups, call.outputs, *weight.shape[1:])
    for tap in itertools.product(range(call.taps), repeat=len(call.sides)):
        places = [
            slice(at * call.dilation, at * call.dilation + count * call.stride, call.stride)
            for at, count in zip(tap, out.shape[1:-1], strict=True)
        ]
        window, factors = pixels[(slice(None), *places)], filters[(..., *tap, slice(None))]
        if call.kind == "forward":
            results += np.einsum("...gc,gkc->...gk", window, factors)
        elif call.kind == "backward_data":
            window += np.einsum("...gk,gkc->...gc", results, factors)
        else:
            rows = [x.reshape(-1, *x.shape[-2:]) for x in (results, window)]
            factors += np.einsum("pgk,pgc->gkc", *rows)
    image = padded[(slice(None), *(slice(call.padding, call.padding + n) for n in call.sides))]
    return {computed: (image, weight, out)[names.index(computed)]}
