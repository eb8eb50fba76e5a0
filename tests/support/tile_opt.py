"""Runs tile-opt (tests/tile/tile_opt.c), which `make unit-tests` builds beside dfc."""

import subprocess

from harness import DFC, ROOT

CASES = ROOT / "testdata" / "tile"


def tile_opt(*arguments, status=0):
    command = [str(DFC.parent / "tests" / "tile-opt"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    allowed = status if isinstance(status, tuple) else [status]
    assert result.returncode in allowed, f"{' '.join(command)}\n{result.stdout}{result.stderr}"
    return result
