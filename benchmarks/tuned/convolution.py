"""One call of a program of examples/conv/: its consts, sizes and tensors."""

from dataclasses import dataclass

from benchmarks.toolchain import Program, example

# What each pass calls the image, the weight and the result; and which of them it computes.
PASSES = {
    "forward": (("image", "weight", "out"), "out"),
    "backward_data": (("d_image", "weight", "d_out"), "d_image"),
    "backward_weight": (("image", "d_weight", "d_out"), "d_weight"),
}


@dataclass(frozen=True)
class Convolution:
    kind: str  # a key of PASSES
    batch: int
    sides: tuple[int, ...]
    groups: int
    inputs: int  # channels per group
    outputs: int
    taps: int = 3
    padding: int = 1
    stride: int = 1
    dilation: int = 1
    half: bool = False  # f16, not bf16

    def program(self) -> Program:
        rank = len(self.sides)
        defines = {
            "ELEM": "f16" if self.half else "bf16",
            "G": self.groups,
            "C": self.inputs,
            "K": self.outputs,
            "R": self.taps,
            "PAD": self.padding,
            "STRIDE": self.stride,
            "DILATION": self.dilation,
        }
        sizes = {"N": self.batch} | dict(zip("DHW"[-rank:], self.sides, strict=True))
        return Program(example(f"conv/conv{rank}d_{self.kind}"), defines, sizes)

    def shapes(self) -> list[tuple[int, ...]]:
        span = (self.taps - 1) * self.dilation + 1
        sides = [(side + 2 * self.padding - span) // self.stride + 1 for side in self.sides]
        return [
            (self.batch, *self.sides, self.groups * self.inputs),
            (self.groups * self.outputs, *(self.taps for _ in sides), self.inputs),
            (self.batch, *sides, self.groups * self.outputs),
        ]
