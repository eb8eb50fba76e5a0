"""Independent passes get nests of their own, and a large task gives up its independent axes."""

TWO_ATTENTIONS = """\
dfc: 1
name: cascade
inputs:
  q: bf16[B, 4, 64]
  shared_k: bf16[U, 64]
  shared_v: bf16[U, 64]
  k: bf16[B, T, 64]
  length: i32[B]
outputs:
  out: f32[B, 4, 64]
tasks: {b: B, g: 4}
axes: {u: U, t: "length[b]", d: 64}
stages:
  - map: |
      shared[u] = sum(d: q[b, g, d] * shared_k[u, d]) / 8
      own[t] = sum(d: q[b, g, d] * k[b, t, d]) / 8
      share = sigmoid(logsumexp(u: shared[u]) - logsumexp(t: own[t]))
      of_shared[d] = sum(u: bf16(softmax(u: shared[u])) * shared_v[u, d])
      of_own[d] = sum(t: bf16(softmax(t: own[t])) * k[b, t, d])
      out[b, g, d] = share * of_shared[d] + (1 - share) * of_own[d]
workload: {B: 256, U: 32768, T: 300, length: 300}
"""

STATE_STEP = """\
dfc: 1
name: step
inputs: {k: "f32[B, 128]"}
outputs: {o: "f32[B, 128]"}
inouts: {s: "f32[B, 128, 128]"}
tasks: {b: B}
axes: {d: 128, e: 128}
stages:
  - map: |
      key[d] = k[b, d] * rsqrt(sum(d: k[b, d] ** 2))
      o[b, e] = sum(d: s[b, d, e] * key[d])
      s[b, d, e] = s[b, d, e] - key[d] * sum(d: s[b, d, e] * key[d])
workload: {B: 2048}
"""


def listing(dfc, program):
    dfc("compile", program, "-o", "out", "--emit", "schedule")
    return next((dfc.folder / "out").glob("*.schedule")).read_text()


def test_a_shared_prefix_has_its_own_nest(dfc, device):
    program = dfc.write(TWO_ATTENTIONS)
    call = {"B": 3, "U": 150, "T": 40, "length": [40, 0, 7]}
    dfc.check_call(program, call, device=device)
    text = listing(dfc, program)
    assert (text.count("reduces [u, d]"), text.count("reduces [t, d]")) == (1, 1)
    assert text.count("reduces [") == 2


def test_a_state_is_updated_a_few_columns_at_a_time(dfc, device):
    program = dfc.write(STATE_STEP)
    dfc.check_call(program, {"B": 2}, device=device)
    assert "tiles sizes=[d:128, e:32]" in listing(dfc, program)


def test_threads_take_more_rows_if_all_rows_share_a_long_function(dfc):
    def warps(factor):
        program = STATE_STEP.replace("k[b, d] * rsqrt(sum(d: k[b, d] ** 2))", factor)
        rows = program.replace("s[b, d, e]", "s[b, e, d]").replace("{b: B}", "{b: B, e: 128}")
        text = listing(dfc, dfc.write(rows.replace(", e: 128}\nstages", "}\nstages")))
        return int(text.split("\nwarps ")[1].split()[0])

    assert warps("softplus(k[b, d])") < warps("k[b, d]")
