"""Compiles the benchmarks' kernels, and compares their machine code with the committed record,
or with that of another dfc. It needs neither a GPU nor PyTorch."""

import argparse
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import catalog, toolchain
from benchmarks.catalog import Case
from benchmarks.gate import record, subjects
from benchmarks.gate.compare import CHANGED, SAME_CODE, VERDICTS, Comparison, compare
from benchmarks.gate.record import Record

FAILED = "failed"


def parse_options() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser("python3 -m benchmarks.gate", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="names, globs or groups; with --baseline, `random` too")
    add("--dfc", type=Path, default=toolchain.ROOT / "build/dfc", help="the compiler")
    add("--baseline", type=Path, metavar="DFC", help="compare with this one, not with the record")
    add("--flags", type=shlex.split, default=[], help="for --dfc alone, as --flags='...'")
    add("--record", type=Path, default=record.FILE, metavar="FILE", help="another record")
    add("--write", action="store_true", help="rewrite these cases in the record")
    add("--keep", type=Path, metavar="DIR", help="keep the cubins, PTX and artifacts here")
    add("-v", "--verbose", action="store_true", help="list the cases of the same code too")
    options = parser.parse_intermixed_args()
    if options.write and options.baseline:
        parser.error("--write compares with the record, so it takes no --baseline")
    try:
        known = subjects.CASES if options.baseline else catalog.CASES
        return options, catalog.select(options.cases or ["all"], known)
    except ValueError as error:
        parser.error(str(error))


def open_record(options: argparse.Namespace, cases: Sequence[Case]) -> Record:
    version = record.ptxas_version(options.dfc.resolve())
    whole = options.write and len(cases) == len(catalog.CASES)
    if whole and not options.record.exists():
        return Record(version, {})
    saved = Record.load(options.record)
    if saved.ptxas != version and not whole:
        sys.exit(
            f"error: the record is of ptxas {saved.ptxas}, and dfc uses {version}: "
            "compare with --baseline, or --write all the cases"
        )
    return Record(version, saved.cases)


def judge(options: argparse.Namespace, saved: Record | None, root: Path, case: Case) -> Comparison:
    """Against the record, it also puts the new kernels there."""
    folder = root / case.name
    try:
        new = subjects.compile_case(options.dfc.resolve(), case, folder / "dfc", options.flags)
        if not saved:
            old = subjects.compile_case(options.baseline.resolve(), case, folder / "baseline")
            return subjects.compare_builds(old, new)
        before = saved.cases.get(case.name, {})
        saved.cases[case.name] = subjects.describe_beside(before, new)
        return compare(before, saved.cases[case.name])
    except toolchain.BuildError as error:
        return Comparison(FAILED, str(error).splitlines()[:3])


def main() -> int:
    options, cases = parse_options()
    saved = None if options.baseline else open_record(options, cases)
    counts: dict[str, Counter[str]] = {}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        comparisons = pool.map(partial(judge, options, saved, options.keep or Path(scratch)), cases)
        for case, comparison in zip(cases, comparisons, strict=True):
            counts.setdefault(case.groups[-1], Counter())[comparison.verdict] += 1
            if options.verbose or comparison != Comparison(SAME_CODE):
                print(f"{case.name}: {comparison}", flush=True)
    for group, count in counts.items():
        parts = [f"{count[verdict]} {verdict}" for verdict in (*VERDICTS, FAILED) if count[verdict]]
        print(f"{group}: {', '.join(parts)}")

    total = sum(counts.values(), Counter[str]())
    if saved and options.write and not total[FAILED]:
        in_order = {name: saved.cases[name] for name in catalog.CASES if name in saved.cases}
        Record(saved.ptxas, in_order).save(options.record)
        return 0
    return int(bool(total[CHANGED] or total[FAILED]))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (toolchain.BuildError, OSError) as failure:
        sys.exit(f"error: {failure}")
