"""Times the host's side of a call through the Python package, for paged decode on PyTorch."""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks import toolchain
from benchmarks.tuned import attention

# Few enough that the stream's queue never fills, which would time the GPU.
CALLS = 200
ROUNDS = 25


def host_microseconds(call: Callable[[], object], calls: int = CALLS) -> float:
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dfc", default=toolchain.ROOT / "build/dfc", help="the compiler")
    os.environ["DFC"] = str(parser.parse_args().dfc)
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, str(toolchain.install_package(Path(folder))))
        decode = importlib.import_module("dfc").compile(toolchain.ROOT / "examples/gqa_decode.yaml")
        operator = decode.register()

    arguments = attention.make_arguments(attention.VARIANTS["gqa"], [100, 30])
    inputs, out = [arguments[parameter.name] for parameter in decode.parameters], arguments["out"]
    calls: dict[str, Callable[[], object]] = {
        "a call that allocates its output": lambda: decode(*inputs),
        "a call with out=": lambda: decode(*inputs, out=out),
        "the torch.library operator": lambda: operator(*inputs),
        "torch.neg, for comparison": lambda: torch.neg(out),
    }
    for label, call in calls.items():
        print(f"{label:<36}{host_microseconds(call):6.1f} us")


if __name__ == "__main__":
    main()
