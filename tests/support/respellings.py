"""Compares the Schedules that `--emit schedule` prints for two spellings of one program."""

import re

from scripts.random_programs.draws import Draws
from scripts.random_programs.generate import FAMILIES
from scripts.random_programs.respell import RESPELLINGS


def respelled(kind, family, seed):
    return RESPELLINGS[kind](FAMILIES[family](Draws(seed, family)))


def decisions(listing):
    """Without what differs by the spelling alone: the program's lines, the formula for the most
    tiles, and the numbers of the values, which also order the lines."""
    kernels = listing[listing.index("; kernel") :]
    layouts = dict(re.findall(r"(#\d+)=(\[.*?\])", kernels))
    kernels = re.sub(r"(#\d+)(=\[.*?\])?", lambda match: layouts[match[1]], kernels)
    kernels = re.sub(r"\b(value |values=|factor |reduction=)\d+", r"\1", kernels)
    kernels = re.sub(r" most_tiles=.*?(?= \w+=| \w+$|$)", "", kernels, flags=re.MULTILINE)
    return [sorted(kernel.splitlines()) for kernel in kernels.split("; kernel")]
