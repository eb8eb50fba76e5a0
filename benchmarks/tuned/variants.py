"""The variants of paged decode attention, and their programs. This needs no PyTorch."""

from dataclasses import dataclass

from benchmarks.toolchain import Program, example, written_fold


@dataclass(frozen=True)
class Variant:
    latent: bool = False  # one cache, `kv`, whose rows start with the value
    half: bool = False  # f16, not bf16
    heads: int = 32
    key_size: int = 128
    soft_cap: float = 0
    window: int = 0
    float8_cache: bool = False
    softmax: bool = False  # as the example has it, and not as a written fold

    @property
    def cache_heads(self) -> int:
        return 1 if self.latent else 8

    @property
    def page(self) -> int:
        return 64 if self.latent else 16

    @property
    def value_size(self) -> int:
        return 512 if self.latent else self.key_size

    @property
    def cache_names(self) -> tuple[str, ...]:
        return ("kv",) if self.latent else ("k", "v")

    def start(self, length: int) -> int:
        return max(0, length - self.window) if self.window else 0

    def program(self) -> Program:
        defines: dict[str, object] = {"ELEM": "f16" if self.half else "bf16"}
        source = example if self.softmax else written_fold
        if self.latent:
            return Program(source("mla_decode"), defines | {"H": self.heads})
        edits = {}
        if self.soft_cap:
            cap = self.soft_cap
            edits["s[t] = scale"] = "raw[t] = scale"
            edits["top = max"] = f"s[t] = {cap} * tanh(raw[t] / {cap})\n        top = max"
        if self.window:
            edits["t: length[b]"] = f"t: max(0, length[b] - {self.window}) .. length[b]"
        for name in self.cache_names if self.float8_cache else ():
            load = f"{name}[page[t], t % PAGE, h, d]"
            edits |= {f"{name}: ELEM[": f"{name}: f8e4m3[", load: f"ELEM({load})"}
        defines |= {"D": self.key_size, "G": self.heads // self.cache_heads}
        return Program(source("gqa_decode", edits), defines)


VARIANTS = {
    "gqa": Variant(),
    "gqa-softcap": Variant(soft_cap=30),
    "gqa-window": Variant(window=4096),
    "gqa-d64": Variant(key_size=64),
    "gqa-d96": Variant(key_size=96),
    "gqa-fp8": Variant(float8_cache=True),
    "gqa-softmax": Variant(softmax=True),
    "mla-f16": Variant(latent=True, key_size=576, half=True),
    "mla-bf16": Variant(latent=True, key_size=576),
    "mla-16-heads": Variant(latent=True, key_size=576, heads=16),
    "mla-128-heads": Variant(latent=True, key_size=576, heads=128),
    "mla-softmax": Variant(latent=True, key_size=576, softmax=True),
}
