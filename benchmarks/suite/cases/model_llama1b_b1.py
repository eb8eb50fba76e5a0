"""Llama-3.2-1B: one decode step at batch 1 and context 512, through all 16 layers and the head."""

from benchmarks.suite.llama import Llama

TOLERANCE = 4e-2
MODEL = Llama(theta=500000.0, tied=True)

make, peer, bytes_moved, operations = MODEL.make, MODEL.peer, MODEL.bytes_moved, MODEL.operations
