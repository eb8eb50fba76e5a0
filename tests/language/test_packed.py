"""Narrow types, `bitcast` and `unpack` against NumPy, on everything that runs a program."""

import json
import re

import numpy as np
import pytest
from graphs import run_anywhere
from harness import assert_close, edited
from schedules import pins
from tensors import Tensor, rounded

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
INTEGERS = {"i4": (-8, 16), "u4": (0, 16), "i16": (-(2**15), 2**16), "u16": (0, 2**16)}
INTEGERS |= {"u32": (0, 2**32)}
WIDTHS = {"u4": 4, "i4": 4, "f4e2m1": 4, "i8": 8, "u8": 8, "f8e4m3": 8, "f8e8m0": 8, "f16": 16}
WIDTHS |= {"bf16": 16, "i16": 16, "u16": 16, "f32": 32, "tf32": 32, "i32": 32, "u32": 32}


def to_float4(x):
    """The nearest magnitude; of two, the one with the even code."""
    distances = np.abs(np.minimum(np.abs(x), 6)[:, None] - FLOAT4[:8])
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    return np.where(np.isnan(x), 6, np.copysign(FLOAT4[order][distances[:, order].argmin(1)], x))


def to_tf32(x):
    spacing = np.exp2(np.maximum(np.frexp(x)[1] - 1.0, -126) - 10)
    return np.float32(np.where(np.isfinite(x), np.round(x / spacing) * spacing, x))


def from_bits(type_name, bits):
    """The numbers that these unsigned integers stand for."""
    if type_name == "f4e2m1":
        return FLOAT4[bits]
    if type_name in ("u4", "i4"):
        return bits - 16 * (bits > 7) * (type_name == "i4")
    if type_name == "tf32":
        return from_bits("f32", bits >> 13 << 13)
    holder = Tensor.of(type_name, [1]).bits.dtype
    return Tensor(type_name, bits.astype(f"u{holder.itemsize}").view(holder)).values


def fields(data, width):
    """The consecutive unsigned fields of the last dimension's bytes, low bits first."""
    bits = np.unpackbits(np.ascontiguousarray(data).view(np.uint8), axis=-1, bitorder="little")
    whole = bits[..., : bits.shape[-1] // width * width].reshape(*bits.shape[:-1], -1, width)
    return whole.astype(np.int64) @ (1 << np.arange(width))


def program(inputs, lines):
    """Each line is (the output's type, an expression of `i`); the outputs are y0, y1 and so on."""
    outputs = {f"y{n}": f"{type_name}[N]" for n, (type_name, _) in enumerate(lines)}
    body = "".join(f"y{n}[i] = {expression}\n" for n, (_, expression) in enumerate(lines))
    sections = {
        "inputs": inputs,
        "outputs": outputs,
        "tasks": {"i": "N"},
        "stages": [{"map": body}],
    }
    return "dfc: 1\nname: packed\n" + "".join(
        f"{k}: {json.dumps(v)}\n" for k, v in sections.items()
    )


def assert_all_equal(found, cases):
    for n, ((_, expression), wanted) in enumerate(cases.items()):
        np.testing.assert_array_equal(found[f"y{n}"].values, wanted, expression)


def test_casts_round_saturate_and_wrap(dfc, anywhere):
    random = np.random.default_rng(0)
    ties = [
        np.arange(0, 8, 0.25),
        1.5 * np.exp2([-127, -126, 0, 9, 126, 127]),
        [1 + 2**-11, 1 + 3 * 2**-11],
    ]
    edges = np.concatenate(
        [*ties, [1e-45, 2**-127, 65535.5, 4e9, 5e9, 3.4e38, np.inf, np.nan]]
    ).astype("f")
    near = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    x = np.concatenate([near, -near, random.integers(0, 2**32, 200).astype(np.uint32).view("f")])
    k = random.integers(-(2**63), 2**63, len(x)) >> random.integers(0, 64, len(x))
    real = x.astype(np.float64)
    cases = {
        ("f32", "f4e2m1(x[i])"): to_float4(real),
        ("f32", "tf32(x[i])"): to_tf32(real),
        ("f8e8m0", "x[i]"): rounded("f8e8m0", real),
        ("bf16", "f8e8m0(x[i])"): rounded("f8e8m0", real),
        ("f16", "f4e2m1(x[i])"): to_float4(real),
    }
    for name, (least, count) in INTEGERS.items():
        stored = name if WIDTHS[name] > 4 else "i8"
        cases[stored, f"{name}(x[i])"] = np.trunc(
            np.clip(np.nan_to_num(real), least, least + count - 1)
        )
        cases[stored, f"{name}(k[i])"] = (k % count - least) % count + least
    cases["f32", "u32(k[i])"] = np.float32(k % 2**32)
    inputs = {"x": Tensor("f32", x), "k": Tensor("i64", k)}
    found = run_anywhere(dfc, anywhere, program({"x": "f32[N]", "k": "i64[N]"}, cases), inputs)
    assert_all_equal(found, cases)


def test_the_new_tensor_types_are_loaded_and_bitcast_takes_low_bits(dfc, anywhere):
    random = np.random.default_rng(1)
    k = random.integers(-(2**62), 2**62, 256)
    inputs = {name: Tensor.of(name, k) for name in ("i16", "u16", "u32", "i64")}
    inputs["f8e8m0"] = Tensor("f8e8m0", np.arange(256, dtype=np.uint8))
    cases = {("i64", f"x_{name}[i] * 3"): inputs[name].values * 3 for name in ("i16", "u16", "u32")}
    cases["f32", "x_f8e8m0[i]"] = inputs["f8e8m0"].values
    cases["i32", "x_u32[i] >> 31"] = k >> 31 & 1
    cases["f32", "bitcast(f16, (x_u16[i] & 255) | (x_u32[i] >> 24) << 8)"] = from_bits(
        "f16", k & 255 | k >> 16 & 0xFF00
    )
    for name, width in WIDTHS.items():
        wide = "f32" if "f" in name else "i64"
        cases[wide, f"bitcast({name}, x_i64[i] >> 3)"] = from_bits(name, (k >> 3) % 2**width)
    declared = {f"x_{name}": f"{name}[N]" for name in inputs}
    given = {f"x_{name}": tensor for name, tensor in inputs.items()}
    assert_all_equal(run_anywhere(dfc, anywhere, program(declared, cases), given), cases)


@pytest.mark.parametrize("source", ["u8", "f16", "u32"])
def test_unpack_reads_any_type_from_any_element(dfc, anywhere, source):
    """The rows are an odd number of elements, so most values lie at no multiple of their size."""
    holder = Tensor.of(source, [1]).bits.dtype
    w = np.random.default_rng(2).integers(0, 256, (5, 35 * holder.itemsize), np.uint8).view(holder)
    cases = {("i64", "unpack(i64, w[i // 8, 2])"): fields(w[:, 2:], 64)[:, 0].repeat(8)}
    for name, width in WIDTHS.items():
        wide = "f32" if "f" in name else "i64"
        wanted = from_bits(name, fields(w[:, 3:], width)[:, :8].ravel())
        cases[wide, f"unpack({name}, w[i // 8, 3], i % 8)"] = wanted
    cases["i8", "unpack(u4, w[i // 8, 9], i % 8 - 5)"] = fields(w, 4)[
        :, 18 * holder.itemsize - 5 :
    ][:, :8].ravel()
    text = program({"w": f"{source}[N // 8, 35]"}, cases) + "consts: {N: 40}\n"
    assert_all_equal(run_anywhere(dfc, anywhere, text, {"w": Tensor(source, w)}), cases)


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_neighbours_that_are_converted_together_round_once(dfc, device, element):
    w = np.random.default_rng(3).integers(0, 256, 4096, np.uint8)
    power = Tensor("f8e8m0", np.arange(256, dtype=np.uint8))
    small = Tensor("f8e4m3", power.bits)
    code, level = (from_bits(name, fields(w, 4)) for name in ("f4e2m1", "i4"))
    exact = {
        "unpack(f4e2m1, w[0], i)": code,
        "unpack(f4e2m1, w[0], i) * power[i // 32]": code * power.values.repeat(32),
        "small[i // 32] * unpack(f4e2m1, w[0], i)": code * small.values.repeat(32),
        "unpack(i4, w[0], i) * small[i // 32]": level * small.values.repeat(32),
        "unpack(f4e2m1, w[i // 8 * 4], i % 2 * 4 + i % 8 // 2)": code.reshape(-1, 2, 4)
        .swapaxes(1, 2)
        .ravel(),
    }
    cases = {(element, text): rounded(element, wanted) for text, wanted in exact.items()}
    declared = {"w": "u8[4096]", "power": "f8e8m0[256]", "small": "f8e4m3[256]"}
    given = {"w": Tensor("u8", w), "power": power, "small": small}
    found = run_anywhere(dfc, device, program(declared, cases) + "consts: {N: 8192}\n", given)
    assert_all_equal(found, cases)


PRODUCT = """\
dfc: 1
name: product
consts: {{M: 64, N: 64, K: 256}}
inputs:
  a: {0}[M, K]
  b: f32[N, K]
  w: u8[N, K // 2]
  s: f8e8m0[N, K // 32]
outputs:
  y: f32[M, N]
tasks: {{m: M, n: N}}
axes: {{k: K}}
stages:
  - map: "y[m, n] = sum(k: {1})"
"""
# The type of `a`, a term, the instruction's type, and the other factor from b, nibbles and scales.
PRODUCTS = {
    "tf32": ("f32", "tf32(a[m, k]) * tf32(b[n, k])", "tf32", lambda b, q, s: to_tf32(b)),
    "mxfp4": (
        "bf16",
        "a[m, k] * bf16(unpack(f4e2m1, w[n, 0], k) * s[n, k // 32])",
        "bf16",
        lambda b, q, s: FLOAT4[q] * s.repeat(32, 1),
    ),
    "fp4": ("f16", "a[m, k] * unpack(f4e2m1, w[n, 0], k)", "f16", lambda b, q, s: FLOAT4[q]),
    "int4": ("i8", "unpack(i4, w[n, 0], k) * a[m, k]", "s8", lambda b, q, s: from_bits("i4", q)),
}


@pytest.mark.parametrize("multiply", ["mma.sync", "wgmma"])
@pytest.mark.parametrize("case", PRODUCTS)
def test_products_reach_the_tensor_cores_without_a_conversion_by_f32(dfc, device, case, multiply):
    element, term, instruction, factor = PRODUCTS[case]
    random, path = np.random.default_rng(4), dfc.write(PRODUCT.format(element, term))
    given = {
        "a": Tensor.of(element, 9 * random.normal(size=(64, 256))),
        "b": Tensor.of("f32", random.normal(size=(64, 256))),
        "w": Tensor("u8", random.integers(0, 256, (64, 128), np.uint8)),
        "s": Tensor.of("f8e8m0", random.uniform(0.1, 4, (64, 8))),
    }
    pinned = pins(f"multiply={multiply}")
    y = dfc.run(path, *pinned, device=device, inputs=given)["y"]
    left = to_tf32(given["a"].values)  # the narrower types stay as they are
    right = factor(given["b"].values, fields(given["w"].bits, 4), given["s"].values)
    assert_close(y, np.float64(left) @ right.T, tolerance=1e-5)
    dfc("compile", path, "--emit=ptx", *pinned)
    ptx = (dfc.folder / "product.ptx").read_text()
    assert re.search(rf"{multiply}\S*\.{instruction}\.{instruction}", ptx)
    conversions = len(re.findall(r"cvt\.rn\.b?f16x2\.f32", ptx))  # of the scales alone
    assert multiply == "wgmma" or 8 * conversions <= len(re.findall(r"f16x2", ptx))


@pytest.mark.parametrize("scale", ["s[n, k // 32]", "bf16(s[n, k // 32])"])
def test_a_product_takes_every_code_with_every_scale_exactly(dfc, device, scale):
    """The other factor is the identity. Only the first spelling has its scales shrunk."""
    term = f"a[m, k] * bf16(unpack(f4e2m1, w[n, 0], k) * {scale})"
    path = dfc.write(edited(PRODUCT.format("bf16", term), ("M: 64", "M: 256")))
    scales = Tensor("f8e8m0", np.resize(np.arange(255, dtype=np.uint8), (64, 8)))
    powers = scales.values.astype(np.float64).repeat(32, axis=1)
    codes = np.resize(np.arange(16, dtype=np.uint8), (64, 256))
    codes[abs(FLOAT4[codes] * powers) >= 2.0**128] = 3
    given = {
        "a": Tensor.of("bf16", np.eye(256)),
        "b": Tensor.of("f32", np.zeros((64, 256))),
        "w": Tensor("u8", codes[:, ::2] | codes[:, 1::2] << 4),
        "s": scales,
    }
    options = pins("multiply=wgmma orient=swapped")
    y = dfc.run(path, *options, device=device, inputs=given)["y"]
    assert np.array_equal(y.values.T, FLOAT4[codes] * powers)
    dfc("compile", path, "--emit=ptx", *options)
    assert "prmt.b32" in (dfc.folder / "product.ptx").read_text()


def test_scaled_codes_in_a_temporary_are_widened_as_written_ones_are(dfc):
    weight = "bf16(unpack(f4e2m1, w[{0}, 0], k) * s[{0}, k // 32])"
    direct = PRODUCT.format("bf16", f"a[m, k] * {weight.format('n')}")
    indirect = edited(
        PRODUCT.format("bf16", "a[m, k] * v[n, k]"),
        ("{k: K}", "{k: K, r: N}"),
        ('map: "', f'map: "v[r, k] = {weight.format("r")}\\n'),
    )
    lookups = []
    for text in (direct, indirect):
        dfc("compile", dfc.write(text), "--emit=ptx", *pins("multiply=wgmma orient=swapped"))
        lookups.append((dfc.folder / "product.ptx").read_text().count("prmt.b32"))
    assert lookups[0] == lookups[1]


def test_narrow_integers_are_added_to_atomically(dfc, device):
    """The tensors of 16 bits end within a word."""
    counts = {"i16": 5, "u16": 3, "u32": 4}
    text = "dfc: 1\nname: counts\ninputs: {x: 'i32[N]'}\ntasks: {i: N}\n"
    text += f"inouts: {json.dumps({f'y_{name}': f'{name}[{n}]' for name, n in counts.items()})}\n"
    body = "".join(f"y_{name}[x[i] % {n}] += x[i]\n" for name, n in counts.items())
    x = np.random.default_rng(5).integers(-(2**31), 2**31, 300)
    given = {f"y_{name}": Tensor.of(name, np.arange(n)) for name, n in counts.items()}
    text += f"stages: {json.dumps([{'map': body}])}\n"
    found = dfc.run(dfc.write(text), device=device, inputs=given | {"x": Tensor.of("i32", x)})
    for name, n in counts.items():
        wanted = np.arange(n)
        np.add.at(wanted, x % n, x)
        assert_close(found[f"y_{name}"], Tensor.of(name, wanted))


def test_a_program_keeps_its_own_names(dfc):
    path = dfc.write("""
        dfc: 1
        name: older
        consts: {u16: 3, THREE: u16, LENGTH: i4, tf32: bf16, unpack: f16, NARROW: i16}
        inputs: {x: "tf32[LENGTH]", f4e2m1: f32}
        outputs: {u32: "NARROW[i4]", y: "f32[i4]"}
        tasks: {u4: i4}
        stages:
          - map: |
              int16 = u4 * THREE
              u32[u4] = u16(int16 - 1)
              y[u4] = tf32(257.0) + unpack(2049.0) + x[u4] * f4e2m1
        workload: {i4: 2, x: 1, f4e2m1: 0.5}
    """)
    found = dfc.run(path)
    assert found["u32"].values.tolist() == [-1, 2]
    assert found["y"].values.tolist() == [256 + 2048.5] * 2


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("unpack(f16, w[i, 1], 1)", "`w[0, 4]` is read, outside the shape [2, 4]"),
        ("unpack(u4, w[i, 0], 8 * i)", "`w[1, 4]` is read, outside the shape [2, 4]"),
        ("CODES[3 * i]", "this list is read at 3, outside its range 0 .. 3, in the task i = 1"),
        ("CODES[-i]", "this list is read at -1, outside its range 0 .. 3"),
        ("CODES[3]", "this list is read outside its range 0 .. 3"),
    ],
)
def test_a_read_outside_is_a_fault(dfc, expression, fault):
    text = program({"w": "u8[N, 4]"}, [("f32", expression)]) + "consts: {N: 2, CODES: [0, 0, 0]}\n"
    assert fault in dfc("run", dfc.write(text), "--device=ref", status=1).stderr
