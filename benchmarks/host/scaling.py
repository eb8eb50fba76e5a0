"""Measures what large programs cost dfc, and how quickly it refuses those past a limit.

Needs no GPU. It fails if ten times the size costs much more than ten times the time or memory, or
if a refusal takes more than 1 s or 256 MB.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.host.large_programs import PAST_LIMITS, chain, program, ragged, wide

REPEATS = 3
MOST_GROWTH = 12  # tenfold, with room for caches and noise
REFUSAL_SECONDS, REFUSAL_MEGABYTES = 1, 256
REFERENCE, LOWERING = ["run", "--device=ref"], ["plan", "-o", "plan.json"]

# A child starts with its parent's peak memory, so a small parent does the measuring.
METER = """
import os, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@dataclass
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.3f} s {self.megabytes:4.0f} MB"


def measure(dfc: Path, text: str, words: list[str], status: int = 0) -> Cost:
    """The least processor time of a few runs. A compile is thus a cache hit, which has neither LLVM
    nor ptxas in it."""
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.yaml").write_text(text)
        command = [
            sys.executable,
            "-Sc",
            METER,
            str(dfc),
            *words,
            "large.yaml",
            "--cache-dir=cache",
        ]
        for _ in range(REPEATS):
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            code, seconds, kilobytes = result.stdout.split()[-3:]
            if int(code) != status:
                sys.exit(f"dfc {' '.join(words)} ended with {code}:\n{result.stderr[:2000]}")
            costs.append(Cost(float(seconds), int(kilobytes) / 1000))
    return min(costs, key=lambda cost: cost.seconds)


def variants(count: int) -> tuple[str, list[str]]:
    seeds = ",".join(map(str, range(count)))
    return program("y[i] = x[i] + SEED"), ["compile", "--jobs=1", f"-DSEED={seeds}"]


# What grows, the smaller of the two sizes, and the program and command for a size.
GROWTHS: list[tuple[str, int, Callable[[int], tuple[str, list[str]]]]] = [
    ("independent statements", 1900, lambda size: (wide(size), REFERENCE)),
    ("chained statements", 400, lambda size: (chain(size), REFERENCE)),
    ("tasks, listed", 29_000, lambda size: (ragged(size, listed=True), REFERENCE)),
    ("tasks, by a formula", 400_000, lambda size: (ragged(size), REFERENCE)),
    ("independent, lowered", 1900, lambda size: (wide(size), LOWERING)),
    ("chained, lowered", 400, lambda size: (chain(size), LOWERING)),
    ("tasks, listed, lowered", 29_000, lambda size: (ragged(size, listed=True), LOWERING)),
    ("kernels, from the cache", 40, variants),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dfc", nargs="?", type=Path, default=Path("build/dfc"))
    dfc = parser.parse_args().dfc.resolve()
    verdicts = []
    for what, size, make in GROWTHS:
        small, large = measure(dfc, *make(size)), measure(dfc, *make(10 * size))
        growths = large.seconds / small.seconds, large.megabytes / small.megabytes
        verdicts.append(max(growths) <= MOST_GROWTH)
        print(
            f"{what:24} {size:7}: {small}   {10 * size:8}: {large}   "
            f"x{growths[0]:.1f} x{growths[1]:.1f}{'' if verdicts[-1] else '  TOO STEEP'}",
            flush=True,
        )
    for refusal, make_text in PAST_LIMITS.items():
        cost = measure(dfc, make_text(), REFERENCE, status=1)
        verdicts.append(cost.seconds <= REFUSAL_SECONDS and cost.megabytes <= REFUSAL_MEGABYTES)
        print(f"{refusal:40} {cost}{'' if verdicts[-1] else '  TOO COSTLY'}", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
