"""The user's own functions."""

import re
from pathlib import Path

from support import scaling


def test_the_users_functions_make_the_inputs_and_what_is_shown(cli):
    Path("mine.py").write_text(
        "def sets():\n    print('chatter')\n    yield from ({'x': [n] * 3} for n in (1, 2))\n"
        "def gain(inputs, outputs):\n    return (outputs['y'] - inputs['x']).sum()\n"
    )
    done = cli("run", scaling(), "--inputs mine.py:sets --postprocess mine.py:gain")
    assert re.search(r"inference 1 \(mine.py:sets.*\): gain float32 \[\] = 6.0", done.out)
    assert done.err == "chatter\n"


def test_their_exception_points_at_their_line(cli):
    Path("mine.py").write_text("def sets():\n    return 1 / 0\n")
    cli("run", scaling(), "--inputs mine.py:sets").refused(2, "mine.py, line 2: ZeroDivisionError")


def test_a_saved_result_runs_nothing_that_it_names(cli):
    Path("mine.py").write_text("open('ran', 'w').close()\ndef sets():\n    return {'x': [1, 2, 3]}\n")
    assert cli("run", scaling(), "--inputs mine.py:sets --json r.json").code == 0
    Path("ran").unlink()
    Path("mine.py").write_text("open('ran', 'w').close()\n")
    cli("report r.json")
    cli("compare r.json r.json")
    assert not Path("ran").exists()
