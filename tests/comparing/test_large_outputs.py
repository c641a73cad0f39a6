"""Large outputs wait on disk until they are compared."""

import gc
from pathlib import Path

import numpy as np
from support import scaling

from execnet_bench.comparing import agreement, guard, output_pairs
from execnet_bench.measuring.subject import Subject
from execnet_bench.measuring.survey import Surveyor
from execnet_bench.settings import Settings
from execnet_bench.tensors.shelf import Stored


def test_they_are_judged_from_their_files_which_are_then_removed():
    settings, shape = Settings.of(input_sets=3), (2, 2**20)
    paths = [Path(scaling(factor, shape, f"{factor}.onnx")).absolute() for factor in (1, 4)]
    first, second = (Surveyor(Subject(path.name, str(path), path, settings)) for path in paths)
    before = first.survey(role="baseline")
    after = second.survey(before.workload, role="candidate", draws=before.answers.draws)
    stored = after.answers.outputs[2]["y"]
    assert isinstance(stored, Stored)
    np.testing.assert_array_equal(stored, 4 * before.workload.sets[2]["x"])
    outputs = output_pairs.paired(before, after)
    found = agreement.agreement(outputs.baseline, outputs.candidate, outputs.names)
    assert guard.value_findings(before, outputs, [], found, settings.judging)["y"].change == "is 4 times as large"
    del before, after
    gc.collect()
    assert not stored.path.parent.exists()
