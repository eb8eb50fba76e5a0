"""Checks random programs against the reference evaluator. Run it from the repository's root:

python3 -m scripts.random_programs run 0 1000 -j 2    checks seeds 0 to 999
python3 -m scripts.random_programs show 17            prints one program
python3 -m scripts.random_programs shrink 17          prints a smaller one that fails alike
"""

import argparse
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .check import PASSES, Checker
from .generate import FAMILIES, generate
from .shrink import shrink

LISTED_SEEDS = 12


def run(check: Checker, family: str, seeds: range, jobs: int) -> int:
    groups = defaultdict(list)
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = pool.map(lambda seed: check(generate(seed, family)), seeds)
        for seed, outcome in zip(seeds, outcomes, strict=True):
            groups[str(outcome)].append(seed)
            if not outcome.passed:
                print(f"seed {seed}: {outcome}", file=sys.stderr, flush=True)
    for group, members in sorted(groups.items()):
        listed = "" if group in PASSES else f" (seeds {' '.join(map(str, members[:LISTED_SEEDS]))})"
        print(f"{len(members):6} {group}{listed}")
    return int(any(group not in PASSES for group in groups))


def shrink_seed(check: Checker, family: str, seed: int, seconds: float) -> int:
    case = generate(seed, family)
    failure = check(case)
    if failure.passed:
        print(f"seed {seed} does not fail", file=sys.stderr)
        return 1
    case = shrink(case, lambda variant: str(check(variant)) == str(failure), seconds)
    print(case, end="")
    print(failure, check(case).output, sep="\n", end="", file=sys.stderr)
    return 0


def parse_arguments() -> argparse.Namespace:
    drawing = argparse.ArgumentParser(add_help=False)
    drawing.add_argument("--family", choices=FAMILIES, default="general")
    checking = argparse.ArgumentParser(add_help=False, parents=[drawing])
    checking.add_argument("--nests", default="auto", help="values of that pin, as auto,all,random")
    checking.add_argument("--dfc", type=Path, default=os.environ.get("DFC", "build/dfc"))
    checking.add_argument("--device", choices=["emu", "cuda", "ref"], default="emu")
    checking.add_argument("--timeout", type=float, default=120, help="seconds for one program")
    parser = argparse.ArgumentParser(
        "random_programs", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    runner = commands.add_parser("run", parents=[checking])
    runner.add_argument("first", type=int)
    runner.add_argument("end", type=int)
    runner.add_argument("-j", "--jobs", type=int, default=1)
    commands.add_parser("show", parents=[drawing]).add_argument("seed", type=int)
    shrinker = commands.add_parser("shrink", parents=[checking])
    shrinker.add_argument("seed", type=int)
    shrinker.add_argument("--seconds", type=float, default=120, help="when to stop trying")
    arguments = parser.parse_args()
    if arguments.command != "show" and not arguments.dfc.is_file():
        parser.error(f"{arguments.dfc} does not exist: run make, or give --dfc")
    if arguments.command == "run" and (arguments.first >= arguments.end or arguments.jobs < 1):
        parser.error("there must be at least one seed and one job")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.command == "show":
        print(generate(arguments.seed, arguments.family), end="")
        return 0
    check = Checker(
        arguments.dfc.resolve(), arguments.device, arguments.timeout, arguments.nests.split(",")
    )
    if arguments.command == "run":
        return run(check, arguments.family, range(arguments.first, arguments.end), arguments.jobs)
    return shrink_seed(check, arguments.family, arguments.seed, arguments.seconds)


sys.exit(main())
