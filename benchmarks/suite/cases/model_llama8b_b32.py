"""Llama-3.1-8B: one decode step at batch 32 and context 1024, through 4 layers and the head."""

from benchmarks.suite.llama import Llama

TOLERANCE = 4e-2
MODEL = Llama(theta=500000.0, tied=False)

make, peer, bytes_moved, operations = MODEL.make, MODEL.peer, MODEL.bytes_moved, MODEL.operations
