"""Stands in for ptxas, and assembles an older target's PTX for a newer GPU.

usage: retarget.py OLD_TARGET COMPUTE_CAPABILITY PTXAS ARGUMENT...
"""

import os
import re
import sys
from pathlib import Path


def as_ptx_bytes(text, separator):
    return separator.join(map(str, f"{text}\0".encode()))


def main(old, capability, ptxas, *arguments):
    new = f"sm_{capability}"
    if old in arguments:
        # The runtime refuses a cubin by the name in its metadata. It reads only the digits, and
        # the name must keep its length.
        source = Path(arguments[-1])
        name = as_ptx_bytes(new[-len(old) :], ", ")
        source.write_text(re.sub(as_ptx_bytes(old, r",\s+"), name, source.read_text()))
    os.execv(ptxas, [ptxas, *(new if word == old else word for word in arguments)])


if __name__ == "__main__":
    main(*sys.argv[1:])
