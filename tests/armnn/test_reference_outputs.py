"""-C, which compares the outputs with a file."""

import numpy as np
import pytest
from support import floats, giving, scaling


@pytest.mark.parametrize("wrong", [2.0, np.nan])
def test_armnn_says_how_many_values_differ(cli, wrong):
    np.save("y.npy", np.concatenate([floats(wrong), np.ones(99_999, np.float32)]))
    done = cli("armnn -c CpuAcc -N -m", giving("m.onnx", y=np.ones(100_000, np.float32)), "-C y.npy")
    assert done.code == 0
    assert "1 of the 100,000 values of 'y' differ" in done.err


def test_armnn_says_that_its_own_output_is_no_reference(cli):
    assert "cannot fail" in cli("armnn -c CpuAcc -m", scaling(), "-w y.txt -C y.txt").err
