"""A GEMM whose three sizes are given at the launch."""

from benchmarks.suite.cases.op_gemm_large import make, operations, peer

__all__ = ["make", "operations", "peer"]
