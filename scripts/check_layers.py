"""Checks that the folders of C depend one way: a file includes only from its own folder, and from
those on earlier lines of LAYERS. Only the cost model and its calibration see a card's constants.

usage: check_layers.py FILE...   (from the root of the repository)
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. The folders of one line do not include from each other. A+B are one folder,
# and so are A/* and all its subfolders.
LAYERS = """
runtime/plan
runtime+runtime/graph
runtime/python/native ir/support
runtime/emulator ir/index
ir/eval ir/thread/*
ir/layout
ir/text
ir/schedule
ir/tile
codegen
codegen/host compiler/front/*
compiler/support
compiler/scalar
compiler/analysis
compiler/normalize
compiler/tile/*
compiler/emit/*
compiler/workload compiler/candidate
compiler/cost
compiler/search/*
compiler/report
compiler/compilation
compiler/graph/*
compiler/driver
compiler/diff
cmd/common/jobs cmd/common/tensor_file
cmd/common/device
cmd/common cmd/common/timing
cmd/common/call
cmd/bench cmd/check cmd/compile cmd/explain cmd/sweep cmd/trace cmd/tune
cmd
"""

# Headers that only these entries of LAYERS may include. CostModel is opaque without this one.
PRIVATE = {Path("compiler/cost/constants.h"): ("compiler/cost", "cmd/tune")}

LEVELS = {entry: level for level, line in enumerate(LAYERS.split("\n")) for entry in line.split()}


def entry_of(file: Path) -> str | None:
    """The entry of LAYERS that has the file's folder."""
    names = {str(file.parent), *(f"{folder}/*" for folder in file.parents)}
    return next((entry for entry in LEVELS if names & set(entry.split("+"))), None)


def includes_of(file: Path) -> Iterator[tuple[int, Path]]:
    """Each with its line. As for the C compiler, a header beside the file comes first."""
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if found := re.match(r'\s*#\s*include\s*"([^"]+)"', line):
            beside = file.parent / found[1]
            header = beside if beside.exists() else Path(found[1])
            yield number, header.resolve().relative_to(Path.cwd())


def errors_of(file: Path) -> Iterator[str]:
    own = entry_of(file)
    if own is None:
        yield f"{file}: {file.parent}/ is missing from LAYERS in scripts/check_layers.py"
        return
    for number, header in includes_of(file):
        other = entry_of(header)
        if other != own and (other is None or LEVELS[other] >= LEVELS[own]):
            yield f"{file}:{number}: includes {header}, whose folder is not below {file.parent}/"
        elif header in PRIVATE and own not in PRIVATE[header]:
            yield f"{file}:{number}: includes {header}, which {file.parent}/ may not see"
        elif header in PRIVATE and file.suffix == ".h":
            yield f"{file}:{number}: includes {header}, which no header may pass on"


def main() -> int:
    errors = [error for name in sys.argv[1:] for error in errors_of(Path(name))]
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
