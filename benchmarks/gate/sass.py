"""Reads the machine code of a cubin."""

import hashlib
import os
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import toolchain

TOOLS = Path(os.environ.get("DFC_TOOLS", toolchain.ROOT / ".tools"))
TEXT = ".text."
INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(@!?\w+\s+)?([A-Z][\w.]*)(.*);")
LABEL = r"\.L_x_\d+"


@dataclass(frozen=True)
class Instruction:
    opcode: str  # with the width of an access or the shape of a product, and no other modifier
    targets: Sequence[int]  # the places of the instructions that may follow it


def hashes(cubin: Path) -> dict[str, str]:
    """Of each function's code. The rest of a cubin has a fingerprint of dfc's own sources."""
    data = cubin.read_bytes()
    start, stride, count, names_index = struct.unpack_from("<40xQ10xHHH", data)  # ELF64's header
    sections = [struct.unpack_from("<I20xQQ", data, start + n * stride) for n in range(count)]
    names = sections[names_index][1]
    found = {}
    for at, offset, size in sections:
        name = data[names + at : data.index(0, names + at)].decode()
        if name.startswith(TEXT):
            digest = hashlib.sha256(data[offset : offset + size])
            found[name.removeprefix(TEXT)] = digest.hexdigest()[:16]
    return dict(sorted(found.items()))


def parse_function(listing: str) -> list[Instruction]:
    lines: list[re.Match[str]] = []
    places = {}
    for text in listing.splitlines():
        if label := re.fullmatch(f"({LABEL}):", text):
            places[label[1]] = len(lines)
        elif instruction := INSTRUCTION.match(text):
            lines.append(instruction)

    instructions = []
    for place, line in enumerate(lines):
        guard, (name, *modifiers), operands = line[1], line[2].split("."), line[3]
        targets = []
        if name in ("BRA", "BRX", "BRXU"):
            targets = [places[label] for label in re.findall(LABEL, operands)]
        # A branch may also have its condition as an operand, as in `BRA.U !UP0, label`.
        conditional = guard or "DIV" in modifiers or re.search(r"\bU?P\d", operands)
        if conditional or name not in ("BRA", "BRX", "BRXU", "EXIT", "RET"):
            targets.append(place + 1)
        sizes = [one for one in modifiers if re.fullmatch(r"64|128|\d+x\d+x\d+|168\d+", one)]
        inside = [target for target in targets if target < len(lines)]
        instructions.append(Instruction(".".join([name, *sizes]), inside))
    return instructions


def disassemble(cubin: Path) -> dict[str, list[Instruction]]:
    listing = toolchain.run(TOOLS / "bin/nvdisasm", "--print-code", cubin).stdout
    parts = re.split(r"(?m)^\.text\.(\S+):$", listing)[1:]
    return {name: parse_function(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}
