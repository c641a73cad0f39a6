"""Scripts know a warning by its code."""

import re

import needs
from support import identity


def test_the_json_gives_each_warnings_code_and_case_beside_its_text(cli):
    done = cli("run", identity(["batch", 3, "height", "width"]), "-N --json -")
    (notice,) = done.json["notices"]
    assert (notice["code"], notice["case"]) == ("assumed-size", "m")
    assert done.json["warnings"] == [notice["text"]]
    assert done.err == f"Warning: {notice['text']}\n"


def test_a_comparison_says_which_side_a_warning_is_about(cli, fake):
    model = identity(["batch", 3, "height", "width"])
    notices = cli("compare", model, "m.onnx --candidate dim=height=8,width=8 --json -").json["notices"]
    assert [each["side"] for each in notices if each["code"] == "assumed-size"] == ["baseline"]


def test_the_docs_list_exactly_the_codes_that_the_source_has():
    source = "".join(path.read_text("utf-8") for path in needs.ROOT.glob("execnet/**/*.py"))
    used = set(re.findall(r'(?:Notice|notices\.add|doubts\.add|found\.add|note)\(\s*"([a-z-]+)",', source))
    table = (needs.ROOT / "docs/python.md").read_text("utf-8").partition("### Warnings")[2].partition("\n## ")[0]
    listed = {code for line in table.splitlines() if line.startswith("|") for code in re.findall("`(.+?)`", line)}
    assert used - listed == set()
    assert [code for code in listed if f'"{code}"' not in source] == []
