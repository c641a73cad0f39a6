import pytest

from execnet_bench.profiling.kernels import attribute
from execnet_bench.runtimes.onnx.profiles import trace_of


def kernel(name, operator, start, duration):
    return {
        "cat": "Node",
        "name": f"{name}_kernel_time",
        "tid": 1,
        "ts": start,
        "dur": duration,
        "args": {"op_name": operator},
    }


def test_warm_up_is_left_out_and_subgraphs_count_once():
    events = [{"name": "model_run", "ts": 0, "dur": 9000}, kernel("loop", "Loop", 0, 9000)]
    events += [{"name": "model_run", "ts": 10_000, "dur": 1000}, kernel("loop", "Loop", 10_100, 800)]
    events += [kernel("inner", "MatMul", 10_200, 300), kernel("inner", "MatMul", 10_550, 300)]
    found = attribute(trace_of(events), 1, 0.9, trim=False)
    assert [(node.name, node.calls) for node in found.nodes] == [("inner", 2), ("loop", 1)]
    assert [node.ms for node in found.nodes] == pytest.approx([0.6, 0.2])
    assert (found.runs, found.kernels_ms, found.outside_ms) == pytest.approx((1, 0.8, 0.2))
