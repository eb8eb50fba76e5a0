"""Checks the graph of a decode step against PyTorch, and times it on the GPU and on the host."""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks import measure, toolchain
from benchmarks.call import Call
from benchmarks.host.python_call import CALLS, host_microseconds
from benchmarks.tuned import decode_step

LENGTHS = [2040, 37, 1, 512, 1300, 777, 96, 1999]  # those of the example's workload


def bench(dfc: Path, *options: str) -> Any:
    command = [str(dfc), "bench", str(decode_step.SOURCE), "--json", *options]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dfc", type=Path, default=toolchain.ROOT / "build/dfc", help="the compiler"
    )
    dfc = parser.parse_args().dfc
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        toolchain.run(dfc, "compile", decode_step.SOURCE, "--target", "native", "-o", folder)
        sys.path.insert(0, str(toolchain.install_package(folder)))
        graph = importlib.import_module("dfc").load(folder / "decode_step.cubin")

    call = Call(graph, decode_step.make_arguments(LENGTHS))
    wanted = decode_step.reference(call.arguments)
    call.launch()
    error = decode_step.error(call.arguments, wanted)
    print(f"{torch.cuda.get_device_name()}: the error against PyTorch is {error:.1e}")
    if error >= measure.TOLERANCE:
        sys.exit("WRONG")

    overlapped, plain = bench(dfc), bench(dfc, "--schedule", "pdl=false")
    kernels = len(plain["kernels"])
    print(f"{'us':<28}{'dependent launch':>18}{'without':>10}")
    rows = {
        one["name"]: (one["microseconds"], other["microseconds"])
        for one, other in zip(overlapped["kernels"], plain["kernels"], strict=True)
    }
    for label, key in (("their sum", "kernel_microseconds"), ("the graph", "microseconds")):
        rows[label] = overlapped[key], plain[key]
    for label, (first, second) in rows.items():
        print(f"{label:<28}{first:18.1f}{second:10.1f}")
    host = host_microseconds(call.launch, CALLS // kernels)
    print(f"the host: {host:.1f} us a launch from Python, {host / kernels:.1f} a kernel")


if __name__ == "__main__":
    main()
