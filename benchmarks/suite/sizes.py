"""The sizes of each case of the suite. This needs no PyTorch."""

# ruff: noqa: C408
# Keywords read as `-D` does.

from collections.abc import Mapping
from dataclasses import dataclass

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Shapes:
    """A size that the program does not name, such as MEAN, only shapes the data."""

    full: Sizes  # what is timed
    small: Sizes  # what the tests check
    open: tuple[str, ...] = ()  # given at the launch, so they only steer the schedule


def model(full: dict[str, int], small: dict[str, int]) -> Shapes:
    """`small` has only what differs. A cache has more SLOTS than the CONTEXT fills."""
    shrunk = full | small | dict(HKV=2, VOCAB=200, CONTEXT=21, SLOTS=32)
    return Shapes(full | dict(SLOTS=full["CONTEXT"] + 128), shrunk)


SHAPES = {
    "fuse_conv3d_norm": Shapes(
        dict(N=128, C=8, G=4, K=8, D=16, H=32, W=32), dict(N=2, C=3, G=2, K=3, D=4, H=5, W=7)
    ),
    "fuse_conv_pool": Shapes(dict(N=32, C=64, K=128, H=112, W=112), dict(N=2, C=5, K=7, H=7, W=10)),
    "fuse_deconv_pool": Shapes(dict(N=64, C=64, K=64, H=64, W=64), dict(N=2, C=5, K=3, H=3, W=5)),
    "fuse_gemm_batchnorm": Shapes(dict(M=16384, K=1024, N=2048), dict(M=37, K=24, N=11)),
    "fuse_gemm_chain": Shapes(dict(M=8192, K=2048, N=4096), dict(M=19, K=40, N=27)),
    "fuse_gemm_norm": Shapes(dict(M=32768, K=3072, N=768), dict(M=13, K=56, N=37)),
    "fuse_gemm_softmax": Shapes(dict(M=8192, K=2048, N=4096), dict(M=9, K=40, N=45)),
    "fuse_mlp_reduce": Shapes(dict(M=16384, K=1024, H=4096, N=512), dict(M=9, K=24, H=56, N=19)),
    "model_llama1b_b1": model(
        dict(LAYERS=16, B=1, HIDDEN=2048, WIDTH=8192, HKV=8, G=4, D=64, VOCAB=128256, CONTEXT=512),
        dict(HIDDEN=64, WIDTH=128, D=16),
    ),
    "model_llama8b_b32": model(
        dict(
            LAYERS=4, B=32, HIDDEN=4096, WIDTH=14336, HKV=8, G=4, D=128, VOCAB=128256, CONTEXT=1024
        ),
        dict(B=5, HIDDEN=64, WIDTH=128, D=32),
    ),
    "model_smol_b1": model(
        dict(LAYERS=30, B=1, HIDDEN=576, WIDTH=1536, HKV=3, G=3, D=64, VOCAB=49152, CONTEXT=512),
        dict(HIDDEN=72, WIDTH=96, D=16),
    ),
    "op_argmax": Shapes(dict(ROWS=96, V=151936), dict(ROWS=5, V=1013)),
    "op_attention": Shapes(dict(B=8, H=16, T=2048, D=64), dict(B=1, H=2, T=37, D=16)),
    "op_broadcast": Shapes(dict(N=128, C=288, H=35, W=35), dict(N=2, C=5, H=7, W=9)),
    "op_conv2d_nchw": Shapes(dict(N=64, C=128, K=128, H=56, W=56), dict(N=2, C=8, K=10, H=5, W=7)),
    "op_conv_first": Shapes(dict(N=128, C=3, K=64, H=224, W=224), dict(N=2, C=3, K=8, H=11, W=13)),
    "op_conv_nd": Shapes(dict(N=16, C=128, K=128, T=32000), dict(N=2, C=6, K=9, T=41)),
    "op_conv_transposed": Shapes(
        dict(N=64, C=256, K=128, H=32, W=32), dict(N=2, C=6, K=5, H=3, W=5)
    ),
    "op_cumsum_long": Shapes(dict(ROWS=12, T=2_097_152), dict(ROWS=2, T=1303)),
    "op_depthwise": Shapes(dict(N=64, C=192, H=75, W=75), dict(N=2, C=3, H=9, W=11)),
    "op_gemm_batched": Shapes(dict(B=32, M=512, N=2048, K=1024), dict(B=3, M=24, N=40, K=37)),
    "op_gemm_f32": Shapes(dict(M=4096, N=4096, K=4096), dict(M=21, N=19, K=35)),
    "op_gemm_large": Shapes(dict(M=4096, N=4096, K=4096), dict(M=37, N=40, K=72)),
    "op_gemm_odd": Shapes(dict(M=8205, K=2949, N=5921), dict(M=37, K=45, N=29)),
    "op_gemm_open": Shapes(
        dict(M=2048, K=8192, N=4096), dict(M=19, K=43, N=27), open=("M", "N", "K")
    ),
    "op_gemm_skinny": Shapes(dict(M=12, K=14336, N=4096), dict(M=3, K=136, N=40), open=("M",)),
    "op_layernorm_huge": Shapes(dict(N=16, C=64, H=160, W=160), dict(N=2, C=3, H=9, W=11)),
    "op_logsumexp": Shapes(dict(ROWS=128, D=524288), dict(ROWS=3, D=1301)),
    "op_long_k": Shapes(dict(M=256, N=256, K=524288), dict(M=9, N=16, K=1048)),
    "op_loss_mean": Shapes(dict(B=16384, D=2048), dict(B=13, D=75)),
    "op_norm_nchw": Shapes(dict(N=192, C=64, H=56, W=56), dict(N=3, C=5, H=7, W=6)),
    "op_permute": Shapes(dict(A=301, B=260, C=450), dict(A=13, B=5, C=18)),
    "op_pool": Shapes(dict(N=128, C=64, H=112, W=112), dict(N=2, C=3, H=9, W=13)),
    "op_recurrence": Shapes(dict(ROWS=2048, T=16384), dict(ROWS=5, T=77)),
    "op_reduce_axis": Shapes(dict(B=32, M=4096, N=1023), dict(B=3, M=37, N=21)),
    "op_row_col": Shapes(dict(M=8192, N=8192), dict(M=37, N=53)),
    "op_softmax_long": Shapes(dict(ROWS=256, D=393216), dict(ROWS=3, D=1237)),
    "op_triangular": Shapes(dict(N=4096), dict(N=40)),
    "op_variance": Shapes(dict(M=100000, N=768), dict(M=211, N=13)),
    "sci_csr": Shapes(
        dict(ROWS=1_000_000, COLS=1_000_000, NNZ=16_000_000), dict(ROWS=19, COLS=211, NNZ=157)
    ),
    "sci_histogram": Shapes(dict(COUNT=33_554_432, BINS=256), dict(COUNT=777, BINS=16)),
    "sci_pairwise": Shapes(dict(N=262144, K=1024, D=128), dict(N=29, K=13, D=24)),
    "sci_segment": Shapes(
        dict(ROWS=1_000_000, GROUPS=20000, D=64),
        dict(ROWS=83, GROUPS=11, D=13),
        open=("ROWS", "GROUPS"),
    ),
    "sci_stencil": Shapes(dict(N=12, H=1080, W=1920, R=4), dict(N=2, H=11, W=13, R=2)),
    "serve_cascade": Shapes(
        dict(B=64, HKV=8, G=4, D=128, PAGE=16, SHARED=512, MEAN=300),
        dict(B=3, HKV=2, G=3, D=48, PAGE=4, SHARED=5, MEAN=9),
        open=("B", "SHARED"),
    ),
    "serve_conv1d": Shapes(
        dict(B=4, T=8192, C=8192, W=4, SLOTS=256),
        dict(B=3, T=29, C=40, W=4, SLOTS=5),
        open=("B", "T", "SLOTS"),
    ),
    "serve_delta_prefill": Shapes(
        dict(B=4, T=8192, H=32, G=2, DK=128, DV=128),
        dict(B=3, T=41, H=4, G=2, DK=24, DV=20),
        open=("B", "T"),
    ),
    "serve_draft": Shapes(
        dict(B=8, DRAFT=32, HKV=8, G=4, D=128, PAGE=16, MEAN=3000),
        dict(B=2, DRAFT=7, HKV=2, G=3, D=48, PAGE=4, MEAN=15),
        open=("B",),
    ),
    "serve_fp4": Shapes(
        dict(T=32, E=32, TOP=4, HIDDEN=2880, WIDTH=2880),
        dict(T=5, E=3, TOP=2, HIDDEN=96, WIDTH=64),
        open=("T",),
    ),
    "serve_fp8_gemm": Shapes(dict(M=128, K=8192, N=10240), dict(M=19, K=160, N=40), open=("M",)),
    "serve_gguf": Shapes(dict(M=1, K=14336, N=4096), dict(M=1, K=768, N=11), open=("M",)),
    "serve_int4": Shapes(
        dict(M=1, K=4096, N=28672, GROUP=128), dict(M=1, K=96, N=40, GROUP=32), open=("M",)
    ),
    "serve_lora": Shapes(
        dict(B=64, ADAPTERS=32, IN=4096, NQ=4096, NKV=1024, RANK=16),
        dict(B=7, ADAPTERS=3, IN=72, NQ=40, NKV=8, RANK=8),
        open=("B", "ADAPTERS"),
    ),
    "serve_mixed": Shapes(
        dict(B=64, T=2048, HKV=8, G=4, D=128, PAGE=16, MEAN=2000, CHUNK=1985, PROMPT=4033),
        dict(B=4, T=22, HKV=2, G=3, D=48, PAGE=4, MEAN=20, CHUNK=19, PROMPT=30),
        open=("B", "T"),
    ),
    "serve_moe_prefill": Shapes(
        dict(T=8192, E=128, TOP=8, HIDDEN=2048, WIDTH=768),
        dict(T=13, E=5, TOP=3, HIDDEN=72, WIDTH=40),
        open=("T",),
    ),
    "serve_route": Shapes(dict(T=8192, E=128, K=8), dict(T=7, E=21, K=3), open=("T",)),
    "serve_sample": Shapes(dict(B=64, V=128256, MOST=100), dict(B=5, V=203, MOST=30), open=("B",)),
    "serve_select": Shapes(
        dict(ROWS=64, WIDTH=131072, K=2048, MEAN=32000),
        dict(ROWS=5, WIDTH=150, K=19, MEAN=50),
        open=("ROWS", "WIDTH"),
    ),
    "serve_short_decode": Shapes(
        dict(B=2, HKV=4, G=7, D=128, PAGE=32, MEAN=1200),
        dict(B=2, HKV=2, G=7, D=48, PAGE=8, MEAN=27),
        open=("B",),
    ),
    "serve_sparse_decode": Shapes(
        dict(B=32, H=128, DV=512, DR=64, BLOCK=128, K=2048, TOKENS=262144),
        dict(B=3, H=5, DV=64, DR=16, BLOCK=16, K=21, TOKENS=150),
        open=("B", "TOKENS"),
    ),
    "serve_ssd_prefill": Shapes(
        dict(B=4, T=8192, H=128, P=64, N=128, GROUPS=8),
        dict(B=2, T=101, H=4, P=16, N=24, GROUPS=2),
        open=("B", "T"),
    ),
    "serve_state_step": Shapes(
        dict(B=64, SLOTS=160, H=32, G=2, DK=128, DV=128),
        dict(B=3, SLOTS=5, H=4, G=2, DK=24, DV=20),
        open=("B", "SLOTS"),
    ),
    "serve_window_prefill": Shapes(
        dict(B=4, T=16384, HKV=8, G=2, D=256, WINDOW=4096, CAP=50),
        dict(B=3, T=53, HKV=2, G=2, D=48, WINDOW=11, CAP=5),
        open=("B", "T"),
    ),
    "train_adamw": Shapes(dict(COUNT=33_554_432), dict(COUNT=333)),
    "train_attention_bwd": Shapes(dict(B=16, H=12, S=1024, D=64), dict(B=2, H=2, S=19, D=16)),
    "train_conv_bwd": Shapes(dict(N=64, C=128, K=256, H=56, W=56), dict(N=2, C=5, K=7, H=5, W=8)),
    "train_embedding_bwd": Shapes(dict(T=32768, D=2048, V=32000), dict(T=23, D=41, V=9)),
    "train_glu_bwd": Shapes(dict(T=4096, WIDTH=14336), dict(T=5, WIDTH=43)),
    "train_linear_ce": Shapes(dict(T=2048, D=1024, V=50304), dict(T=7, D=48, V=91)),
    "train_norm_bwd": Shapes(dict(ROWS=32768, D=1024), dict(ROWS=7, D=75)),
}
