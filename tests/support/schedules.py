"""The scheduler's choices, as the tests on the emulator and on a GPU pin them."""

import json

from harness import EXAMPLES, FEATURES

DECODE = EXAMPLES / "gqa_decode.yaml"
ORDERED = FEATURES / "ordered_merge.yaml"

POLICIES = ["cyclic", "capacity", "cluster_local", "minimax", "copacked"]
MERGES = ["sliced", "all_at_once", "streaming", "tree", "second_kernel"]

# Between them, these have each value of each key.
CHOICES = [
    "policy=capacity cluster=2",
    "policy=cluster_local cluster=4",
    "policy=cluster_local cluster=2 transport=global",
    "policy=cluster_local cluster=8 scratch_slots=false",
    "batch_invariant=true",
    "plan=host reduce=none queue_order=long_first",
    "plan=host policy=capacity reduce=sliced sms=5",
    "plan=host policy=capacity reduce=sliced cluster=2",
    "policy=minimax reduce=all_at_once consumer=right",
    "policy=copacked reduce=streaming consumer=left",
    "policy=cyclic reduce=tree tree_shape=least_height consumer=right",
    "policy=capacity reduce=second_kernel",
    "policy=capacity reduce=tree cluster=4",
    "policy=cluster_local reduce=streaming cluster=8",
    "policy=cluster_local reduce=all_at_once cluster=16",
    "policy=cluster_local reduce=tree cluster=4 transport=global",
    "policy=capacity reduce=tree scratch_slots=true",
    "policy=minimax reduce=streaming scratch_slots=true cluster=2",
    "policy=copacked reduce=tree batch_invariant=true",
]


def pins(text):
    return [f"--schedule={pin}" for pin in text.split()]


def batch(lengths):
    return [f"--arg=B={len(lengths)}", f"--arg=length={list(lengths)}"]


def plan_of(dfc, text, *options, program=DECODE):
    """What `dfc plan` writes."""
    return json.loads(dfc("plan", program, *pins(text), *options).stdout)
