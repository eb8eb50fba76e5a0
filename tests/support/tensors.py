"""dfc's element types and safetensors files, with NumPy alone."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# A type's name in a safetensors header, and the NumPy type that holds its bits.
TYPES = {
    "bool": ("BOOL", np.bool_),
    "i8": ("I8", np.int8),
    "u8": ("U8", np.uint8),
    "i16": ("I16", np.int16),
    "u16": ("U16", np.uint16),
    "i32": ("I32", np.int32),
    "u32": ("U32", np.uint32),
    "i64": ("I64", np.int64),
    "f16": ("F16", np.float16),
    "f32": ("F32", np.float32),
    "f64": ("F64", np.float64),
    "bf16": ("BF16", np.uint16),
    "f8e4m3": ("F8_E4M3", np.uint8),
    "f8e5m2": ("F8_E5M2", np.uint8),
    "f8e8m0": ("F8_E8M0", np.uint8),
}


def list_numbers(exponent_bits, fraction_bits, finite_codes):
    """The value of each code of a float type whose sign bit is clear."""
    exponent, fraction = np.divmod(
        np.arange(1 << exponent_bits + fraction_bits), 1 << fraction_bits
    )
    bias = (1 << exponent_bits - 1) - 1
    significand = fraction / (1 << fraction_bits) + (exponent > 0)
    numbers = np.ldexp(significand, np.maximum(exponent, 1) - bias)
    numbers[finite_codes:] = np.nan
    if fraction[finite_codes] == 0:
        numbers[finite_codes] = np.inf
    return numbers


# The floats that NumPy lacks.
NUMBERS = {
    "bf16": list_numbers(8, 7, 0x7F80),
    "f8e4m3": list_numbers(4, 3, 0x7F),
    "f8e5m2": list_numbers(5, 2, 0x7C),
}
POWERS = np.append(np.exp2(np.arange(-127.0, 128)), np.nan)  # f8e8m0 has no sign


def nearest_codes(type_name, values):
    """Rounds to the nearest even code. The 8-bit types saturate."""
    numbers = NUMBERS[type_name]
    steps = numbers[np.isfinite(numbers)]
    if type_name == "bf16":
        steps = np.append(steps, 2.0**128)
    middles = (steps[:-1] + steps[1:]) / 2
    below = np.searchsorted(middles, np.abs(values), side="left")
    above = np.searchsorted(middles, np.abs(values), side="right")
    codes = np.where(below % 2 == 0, below, above)
    return np.where(np.isnan(values), len(numbers) - 1, codes) + np.signbit(values) * len(numbers)


@dataclass
class Tensor:
    type: str
    bits: np.ndarray

    @classmethod
    def of(cls, type_name, values):
        if type_name in NUMBERS:
            values = nearest_codes(type_name, np.asarray(values, np.float64))
        if type_name == "f8e8m0":
            nearest = np.searchsorted(1.5 * POWERS[:-2], np.abs(values), side="right")
            values = np.where(np.isnan(values), 255, nearest)
        with np.errstate(over="ignore"):
            return cls(type_name, np.asarray(values).astype(TYPES[type_name][1]))

    @property
    def values(self):
        """As float64, int64 or bool."""
        if self.type in NUMBERS:
            return np.concatenate([NUMBERS[self.type], -NUMBERS[self.type]])[self.bits]
        if self.type == "f8e8m0":
            return POWERS[self.bits]
        wide = {"f": np.float64, "b": np.bool_}.get(self.bits.dtype.kind, np.int64)
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return self.bits.astype(wide)


def rounded(type_name, values):
    return Tensor.of(type_name, values).values


def save(path, tensors):
    header, data = {}, b""
    for name, tensor in tensors.items():
        header[name] = {
            "dtype": TYPES[tensor.type][0],
            "shape": tensor.bits.shape,
            "data_offsets": [len(data), len(data) + tensor.bits.nbytes],
        }
        data += tensor.bits.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def load(path):
    contents = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    names = {code: name for name, (code, _) in TYPES.items()}
    tensors = {}
    for name, entry in json.loads(contents[8:start]).items():
        type_name = names[entry["dtype"]]
        begin, end = entry["data_offsets"]
        bits = np.frombuffer(contents[start + begin : start + end], TYPES[type_name][1])
        tensors[name] = Tensor(type_name, bits.reshape(entry["shape"]).copy())
    return tensors
