"""A GEMM with a small result and a very long sum."""

from benchmarks.suite.cases.op_gemm_large import make, operations, peer

__all__ = ["make", "operations", "peer"]
