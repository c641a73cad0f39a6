from pathlib import Path

from graphs import layers


def test_a_mix_shows_each_shapes_time_and_says_whose_shapes_the_nodes_have(cli):
    command = ("profile", layers(Path("m.onnx"), 1, 8, "n"), "--dim n=2,300,5 -I 6")
    profile = cli(*command, "--json -").json["runs"][0]["profile"]
    assert [(each["name"], each["runs"]) for each in profile["shapes"]] == [("n=2", 2), ("n=5", 2), ("n=300", 2)]
    assert all(each["shapes"].endswith("-> 300x8") for each in profile["nodes"])
    by_shape = sum(cost["ms"] for each in profile["shapes"] for cost in each["operators"]) / 3
    assert abs(by_shape - profile["kernels_ms"]) < 1e-9
    assert "shapes are those of n=300" in " ".join(cli(*command).out.split())
