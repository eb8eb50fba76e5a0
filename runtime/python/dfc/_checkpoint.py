"""A model's weights as Hugging Face keeps them: one safetensors file, or shards with an index."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

File = str | os.PathLike[str]

_ONE_FILE = "model.safetensors"
_INDEX_FILE = _ONE_FILE + ".index.json"
_LENGTH_BYTES = 8
_FLOAT8_CODES = {"f8e4m3": "F8_E4M3", "f8e5m2": "F8_E5M2", "f8e8m0": "F8_E8M0"}


class Stored(NamedTuple):
    """Where a tensor lies."""

    path: Path
    offset: int
    size: int
    shape: tuple[int, ...]

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


def _element_bytes(type: str) -> int:
    bits = re.search(r"\d+", type)
    return int(bits[0]) // 8 if bits else 1


def _fits(shape: tuple[int, ...], declaration: str) -> bool:
    """As far as the extents are numbers: a call checks those that depend on sizes."""
    text = declaration.partition("[")[2].partition("]")[0]
    count = 1
    while count:  # the commas of a function's arguments part no extents
        text, count = re.subn(r"\([^()]*\)", "_", text)
    extents = text.split(", ") if text else []
    return len(extents) == len(shape) and all(
        not extent.isdigit() or int(extent) == length
        for extent, length in zip(extents, shape, strict=True)
    )


class Checkpoint:
    """It reads a shard's header when a tensor of that is first asked for."""

    def __init__(self, path: File) -> None:
        self._path = path = Path(path)
        if path.is_dir():
            path = next((p for p in (path / _ONE_FILE, path / _INDEX_FILE) if p.exists()), path)
        if path.is_dir():
            raise FileNotFoundError(f"{path} has neither {_ONE_FILE} nor {_INDEX_FILE}")
        self._file = path
        self._shards: dict[str, str] | None = None
        self._headers: dict[Path, tuple[int, dict[str, Any]]] = {}
        if path.suffix == ".json":
            try:
                self._shards = dict(json.loads(path.read_bytes())["weight_map"])
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"{path} is not JSON with a 'weight_map'") from None

    def _header(self, path: Path) -> tuple[int, dict[str, Any]]:
        """Where the data starts, and the tensors."""
        if path not in self._headers:
            with path.open("rb") as file:
                length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
                text = file.read(length) if length < path.stat().st_size else b""
            try:
                self._headers[path] = _LENGTH_BYTES + length, dict(json.loads(text))
            except (TypeError, ValueError):
                raise ValueError(f"{path} is not a safetensors file, or is truncated") from None
        return self._headers[path]

    def find(self, name: str, argument: str, type: str, declaration: str) -> Stored:
        """The tensor of this name, which must suit the argument."""
        title = f"'{name}', for '{argument}'"
        shard = self._file.name if self._shards is None else self._shards.get(name)
        path = self._file.parent / str(shard)
        start, header = self._header(path) if shard else (0, {})
        if name not in header:
            raise ValueError(f"{self._path} has no tensor {title}")
        try:
            code, shape = header[name]["dtype"], tuple(map(int, header[name]["shape"]))
            begin, end = map(int, header[name]["data_offsets"])
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{path}: {title}, lacks a dtype, a shape or data_offsets") from None
        if code != _FLOAT8_CODES.get(type, type.upper()) or not _fits(shape, declaration):
            raise ValueError(f"{path}: {title}, is {code}{list(shape)}, but must be {declaration}")
        size = math.prod(shape) * _element_bytes(type)
        if min(begin, *shape, 0) < 0 or end - begin != size or start + end > path.stat().st_size:
            raise ValueError(f"{path} is damaged or truncated at {title}")
        return Stored(path, start + begin, size, shape)
