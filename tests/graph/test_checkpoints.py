"""The Llama example, on a small random checkpoint that is laid out as Hugging Face's are."""

import json
import shutil

import numpy as np
import pytest
import tensors
from harness import EXAMPLES, assert_close, edited, settings

MODEL = EXAMPLES / "llama/model.yaml"
SIZES = {"LAYERS": 2, "HIDDEN": 32, "WIDTH": 48, "HKV": 2, "G": 2, "D": 16, "VOCAB": 50}
SMALL = [*settings("-D", SIZES), "--arg=SLOTS=8"]
TOKENS = [7, 49, 0, 21]
DOWN = "model.layers.1.mlp.down_proj.weight"
LAYER_SHAPES = {
    "input_layernorm": (32,),
    "self_attn.q_proj": (64, 32),
    "self_attn.k_proj": (32, 32),
    "self_attn.v_proj": (32, 32),
    "self_attn.o_proj": (32, 64),
    "post_attention_layernorm": (32,),
    "mlp.gate_proj": (48, 32),
    "mlp.up_proj": (48, 32),
    "mlp.down_proj": (32, 48),
}


def random_weights():
    shapes = {"embed_tokens": (50, 32), "norm": (32,)}
    shapes |= {f"layers.{n}.{name}": s for n in range(2) for name, s in LAYER_SHAPES.items()}
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": tensors.Tensor.of(
            "bf16", random.normal(len(shape) == 1, shape[-1] ** -0.5, shape)
        )
        for name, shape in shapes.items()
    }


WEIGHTS = random_weights()


def logits_of(tokens):
    def weight(name):
        return WEIGHTS[f"model.{name}.weight"].values

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * weight(name)

    def rotated(x):
        angles = np.arange(len(x))[:, None, None] * 1e5 ** (-np.arange(8) / 8)
        pairs = (x[..., :8] + 1j * x[..., 8:]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = weight("embed_tokens")[tokens]
    for layer in ("layers.0", "layers.1"):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (normed @ weight(f"{layer}.self_attn.{name}_proj").T).reshape(len(x), -1, 16)
            for name in "qkv"
        )
        scores = np.einsum("ihd,thd->hit", rotated(q), rotated(k).repeat(2, 1)) / 4
        p = np.tril(np.exp(scores))
        mixed = np.einsum("hit,thd->ihd", p / p.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + mixed.reshape(len(x), -1) @ weight(f"{layer}.self_attn.o_proj").T
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normed @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    return weight("embed_tokens") @ norm(x[-1], "norm")


def save_model(dfc, weights=WEIGHTS, shards=1):
    """With a tensor that dfc could not take, and a shard that is not even there."""
    folder = dfc.folder / "model"
    folder.mkdir()
    weights = weights | {"model.rotary_emb.inv_freq": tensors.Tensor("f64", np.ones(8))}
    if shards == 1:
        tensors.save(folder / "model.safetensors", weights)
        return folder
    files = {name: f"model-{n % shards}.safetensors" for n, name in enumerate(weights)}
    for file in set(files.values()):
        tensors.save(folder / file, {n: weights[n] for n in weights if files[n] == file})
    index = {"metadata": {}, "weight_map": files | {"lm_head.weight": "absent.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def call(tokens, start):
    return [*SMALL, f"--arg=token={tokens}", f"--arg=start={start}"]


@pytest.mark.parametrize(
    ("shards", "name"),
    [(1, ""), (1, "model.safetensors"), (3, ""), (3, "model.safetensors.index.json")],
)
def test_a_checkpoint_is_taken_as_it_is(dfc, shards, name):
    results = dfc.run(
        MODEL, "--checkpoint", save_model(dfc, shards=shards) / name, *call(TOKENS, 0)
    )
    assert_close(results["logits"], logits_of(TOKENS), 3e-2)


def test_a_decode_step_goes_on_from_the_prompt(dfc, device):
    checkpoint = ["--checkpoint", save_model(dfc)]
    cache = {"cache": dfc.run(MODEL, *checkpoint, *call(TOKENS[:3], 0))["cache"]}
    results = dfc.run(MODEL, *checkpoint, *call(TOKENS[3:], 3), device=device, inputs=cache)
    assert_close(results["logits"], logits_of(TOKENS), 3e-2)


def test_inputs_win_over_the_checkpoint(dfc):
    folder = save_model(dfc, {name: x for name, x in WEIGHTS.items() if name != DOWN})
    given = {"w_down.1": WEIGHTS[DOWN]}
    results = dfc.run(MODEL, "--checkpoint", folder, *call(TOKENS, 0), inputs=given)
    assert_close(results["logits"], logits_of(TOKENS), 3e-2)


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (None, f"has no tensor `{DOWN}`, for `w_down.1`"),
        (("bf16", (48, 32)), f"`{DOWN}`, for `w_down.1`, has the shape [48, 32], but"),
        (("bf16", (48,)), f"`{DOWN}`, for `w_down.1`, has the shape [48], but"),
        (("f32", (32, 48)), f"`{DOWN}`, for `w_down.1`, is f32, but the program takes bf16"),
    ],
)
def test_a_tensor_that_will_not_do_is_named(dfc, tensor, words):
    weights = {name: x for name, x in WEIGHTS.items() if name != DOWN}
    if tensor:
        weights[DOWN] = tensors.Tensor.of(tensor[0], np.zeros(tensor[1]))
    folder = save_model(dfc, weights, shards=2)
    assert words in dfc("run", MODEL, "--checkpoint", folder, *call([1], 0), status=1).stderr


def test_what_is_no_checkpoint_is_refused(dfc):
    dfc.write("{}", "config.json")
    for program, path, words in [
        (MODEL, ".", "has neither model.safetensors nor"),
        (MODEL, "config.json", "not JSON with a `weight_map`"),
        (MODEL, "absent", "cannot read absent"),
        (EXAMPLES / "gemm.yaml", ".", "takes nothing from a checkpoint"),
    ]:
        assert words in dfc("run", program, "--checkpoint", path, status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("w_up[n]: model", "w_up: model", "the array 'w_up' needs a name for each"),
        ("final_gain: model", "final_gain[n]: model", "'final_gain' is one tensor"),
        ("final_gain: model", "logits: model", "a checkpoint cannot give 'logits'"),
        ("final_gain: model", "final_gian: model", "did you mean 'final_gain'?"),
        ("final_gain: model.norm.weight", "final_gain:", "needs its name in the checkpoint"),
        ("w_up[n]: model", "w_gate[m]: model", "'checkpoint' names 'w_gate' twice"),
        ("{n}.mlp.up", "{m}.mlp.up", "unknown name 'm'"),
        ("{n}.mlp.up", "{n.mlp.up", "each '{' needs an expression and a '}'"),
    ],
)
def test_a_bad_name_gets_a_place(dfc, old, new, words):
    shutil.copytree(MODEL.parent, dfc.folder, dirs_exist_ok=True)
    dfc.write(edited(MODEL.read_text(), (old, new)), "model.yaml")
    message = dfc("compile", "model.yaml", status=1).stderr
    assert message.startswith("model.yaml:") and words in message
    assert message.count("error: ") == 1
