"""SmolLM2-135M: one decode step at batch 1 and context 512, through all 30 layers and the head."""

from benchmarks.suite.llama import Llama

TOLERANCE = 5e-2
MODEL = Llama(theta=100000.0, tied=True)

make, peer, bytes_moved, operations = MODEL.make, MODEL.peer, MODEL.bytes_moved, MODEL.operations
