"""Ordinary data files are read as their owners mean them."""

import math
import struct
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from graphs import Builder
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import identity

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.subject import Subject


def fed(model, data, **options):
    """Each input set as lists, and the warnings."""
    workload = LoadedModel(Subject.of(str(model), execnet.Settings.of(data=data, **options))).workload
    sets = [{name: value.tolist() for name, value in each.items()} for each in workload.sets]
    return sets, [each.code for each in workload.notices]


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def people(batch="n"):
    graph = Builder()
    graph.output("a", graph.input("age", [batch, 1]), [batch, 1])
    graph.output("c", graph.input("home_city", [batch, 1], object), [batch, 1], object)
    return graph.save(Path("m.onnx"))


PEOPLE = {"age": [[31.5], [44]], "home_city": [["Oslo"], ["Lima, PE"]]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'age,home_city\n31.5,Oslo\n44,"Lima, PE"'),
        ("t.csv", "Customers in 2024\n\nHome City;AGE;\r\nOslo;31,5;\r\n;;\r\nLima, PE;44;\r\n"),
        ("t.tsv", "\tage\thome_city\n0\t31.5\tOslo\n7\t44\tLima, PE\n".encode("utf-16")),
        ("t.txt", "age | home-city\n31.5 | Oslo\n44 | Lima, PE"),
        ("t.json", '{"age": [31.5, 44], "home_city": ["Oslo", "Lima, PE"]}'),
        ("t.json", '{"Home city": {"0": "Oslo", "1": "Lima, PE"}, "Age": {"0": 31.5, "1": 44}}'),
    ],
)
def test_columns_go_to_inputs_by_their_heading(name, content):
    assert fed(people(), written(name, content)) == ([PEOPLE], [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "id,age,home_city\n7,,\n8,44,Lima"),
        ("t.json", '{"id": [7, 8], "age": [null, 44], "home_city": [null, "Lima"]}'),
        ("t.json", '[{"id": 7, "Age": null, "home_city": null}, {"id": 8, "Age": 44, "home_city": "Lima"}]'),
    ],
)
def test_other_columns_and_missing_values_are_named(name, content):
    (first, second), notes = fed(people(1), written(name, content))
    assert math.isnan(first["age"][0][0])
    assert (first["home_city"], second) == ([[""]], {"age": [[44]], "home_city": [["Lima"]]})
    assert "unused-data" in notes
    assert "missing-values" in notes


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("age,home_cty\n1,Oslo", "no column for 'home_city'. Did you mean 'home_cty'?"),
        ("Age,AGE,home_city\n1,2,Oslo", "not clear"),
        ("age,home_city\n1,Lima, PE", "line 2: it has 3 cells"),
        ("age,home_city\n1,Oslo\n2", "line 3: it has 1 cell"),
        ('age,home_city\n1,"Oslo\n2,Lima', "Check its quotes"),
        ("age,home_city\nold,Oslo", "line 2: 'old' in 'age' is not a number"),
        ("age;home_city\n1,234;Oslo", "decimals or thousands"),
        ("age,home_city\n", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused(cli, content, phrase):
    cli("run", people(), "-d", written("t.csv", content)).refused(2, phrase)


def test_a_pipeline_that_is_fed_its_own_table_gives_its_predictions():
    import pandas as pd
    from skl2onnx import to_onnx
    from sklearn import compose, impute, linear_model, pipeline, preprocessing

    draw = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "Age (years)": np.where(draw.random(60) < 0.2, np.nan, draw.normal(40, 9, 60)).astype(np.float32),
            "visits": draw.integers(0, 9, 60),
            "city": draw.choice(["Oslo", "Lima, PE", "NA", "0012"], 60),
        }
    )
    table["bought"] = draw.integers(0, 2, 60)
    features = table.drop(columns="bought")
    columns = compose.make_column_transformer(
        (impute.SimpleImputer(), ["Age (years)"]), (preprocessing.OneHotEncoder(), ["city", "visits"])
    )
    model = pipeline.make_pipeline(columns, linear_model.LogisticRegression(max_iter=999)).fit(
        features, table["bought"]
    )
    table.to_csv("table.csv")
    expected = {"label": model.predict(features), "probabilities": model.predict_proba(features)}
    result = execnet.run(to_onnx(model, features[:1], options={"zipmap": False}), data="table.csv", expect=expected)
    result.raise_for_status()
    assert len(result.checks) == 2


def test_a_wide_input_takes_numbered_columns_and_no_others(cli):
    sets, notes = fed(identity(["n", 2]), written("t.csv", "label,X_1,x_0\ncat,2,1\ndog,4,3"))
    assert sets == [{"x": [[1, 2], [3, 4]]}]
    assert "unused-data" in notes
    for name, content in (("t.csv", "a,b,c,d\n1,2,3,4"), ("t.json", '{"a": [1], "b": [2], "c": [3], "d": [4]}')):
        for shape in (["n", 2], [2, 2]):
            cli("run", identity(shape), "-d", written(name, content)).refused(2, "has 4 columns", "takes 2")
    assert fed(identity(["n", 2]), written("t.json", '{"a": [1, 3], "b": [2, 4]}'))[0] == [{"x": [[1, 2], [3, 4]]}]


@pytest.mark.parametrize(
    "content", ['{"a": 1, "b": 2}\n{"b": 4, "a": 3}', '{"x_1": 2, "x_0": 1}\n{"x_0": 3, "x_1": 4}']
)
def test_a_wide_input_takes_records_too(content):
    assert fed(identity(["n", 2]), written("t.jsonl", content))[0] == [{"x": [[1, 2]]}, {"x": [[3, 4]]}]


def test_what_lies_beside_pictures_is_named_and_not_read():
    Image.new("L", (2, 2)).save(written("d/cat.png", ""))
    written("d/labels.cache", b"\x80\0")
    written("d/metadata.jsonl", '{"file_name": "cat.png"}')
    assert fed(identity([1, 1, 2, 2]), "d") == ([{"x": [[[[0, 0], [0, 0]]]]}], ["ignored-files"])


def test_rows_become_input_sets_where_the_batch_is_fixed():
    assert fed(identity([1, 2]), written("t.csv", "a,b\n1,2\n3,4"))[0] == [{"x": [[1, 2]]}, {"x": [[3, 4]]}]


def test_the_column_numbers_of_pandas_are_a_heading_or_refused(cli):
    sets, notes = fed(identity(["n", 3]), written("t.csv", "0,1,2\n5.5,3.5,1.5"))
    assert sets == [{"x": [[5.5, 3.5, 1.5]]}]
    assert "heading-skipped" in notes
    assert fed("m.onnx", written("t.csv", ",0,1,2\n4,5,3,1"))[0] == [{"x": [[5, 3, 1]]}]
    assert fed("m.onnx", written("t.txt", "0 1 2\n5.5 3.5 1.5")) == ([{"x": [[0, 1, 2], [5.5, 3.5, 1.5]]}], [])
    assert fed("m.onnx", written("t.csv", "0.0,1,2\n5,3,1")) == ([{"x": [[0, 1, 2], [5, 3, 1]]}], [])
    for content in ("0,1,2\n5,3,1", "0,1,2\n5.5,3,1", "0\n1.5\n2.5\n3.5"):
        cli("run m.onnx -d", written("t.csv", content)).refused(2, "line 1 may be data")
    for content in ("0,1\n0,1\n5,3", "0,1\n5,3"):
        assert fed(identity([2, 2]), written("t.csv", content))[0] == [{"x": [[0, 1], [5, 3]]}]


def test_an_expected_first_row_of_0_1_is_data(cli):
    model = identity(["n", 2], np.int64)
    assert cli("run", model, "-d", written("x.json", "[[0, 1], [5, 3]]"), "-w y.csv").code == 0
    assert cli("run m.onnx -d x.json --expect y.csv").code == 0


@pytest.mark.parametrize("missing", ["", "NA", "n/a", "#N/A", "null", "<NA>", "\\N"])
@pytest.mark.parametrize("heading", ["", "x_0,x_1\n", "a,b\n"])
def test_a_value_is_missing_in_the_same_ways_with_and_without_a_heading(cli, heading, missing):
    written("t.csv", f"{heading}{missing},2\n3,4")
    (found,), notes = fed(identity(["n", 2]), "t.csv")
    np.testing.assert_array_equal(found["x"], [[np.nan, 2], [3, 4]])
    assert "missing-values" in notes
    cli("run", identity(["n", 2], np.int32), "-d t.csv").refused(2, "has no value")


def test_empty_cells_keep_their_places(cli):
    (found,), notes = fed(identity(["n", 3]), written("t.csv", "1,2,3\n4,5,\n7,8,\n1,2,"))
    np.testing.assert_array_equal(found["x"], [[1, 2, 3], [4, 5, np.nan], [7, 8, np.nan], [1, 2, np.nan]])
    assert "missing-values" in notes
    cli("run m.onnx -d", written("t.csv", "1,2,3\n4,5\n7,8\n1,2")).refused(2, "line 2 has 2 values", "-s x=")
    assert fed("m.onnx", "t.csv", input_tensor_shape="x=3x3") == ([{"x": [[1, 2, 3], [4, 5, 7], [8, 1, 2]]}], [])


@pytest.mark.parametrize("content", ["1 2 3 4 5 6", "1\n2\n3\n4\n5\n6", "1,2,3,4,\n5,6"])
def test_a_list_is_given_the_inputs_shape(content):
    assert fed(identity([2, 3]), written("t.txt", content)) == ([{"x": [[1, 2, 3], [4, 5, 6]]}], [])


def test_a_table_is_reshaped_only_on_request(cli):
    written("t.csv", "1;2\n3;4\n5;6")
    assert fed(identity([1, 6]), "t.csv") == ([{"x": [[1, 2, 3, 4, 5, 6]]}], [])
    for shape in (["n"], ["n", 1], [2, 3]):
        cli("run", identity(shape), "-d t.csv").refused(2, "has 3 rows of 2 values", "give -s x=")
    assert fed("m.onnx", "t.csv", input_tensor_shape="x=2x3") == ([{"x": [[1, 2, 3], [4, 5, 6]]}], [])


@pytest.mark.parametrize("prefix", ["", "x="])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'id,review\n1,good film\n2,"slow, but good"'),
        ("t.csv", "review;stars\ngood film;5\n\nslow, but good;3,5"),
        ("t.csv", "Reviews of 2024\n\nreview\ngood film\nslow, but good"),
        ("t.tsv", "\treview\n0\tgood film\n1\tslow, but good"),
        ("t.jsonl", '{"id": 1, "review": "good film"}\n{"id": 2, "review": "slow, but good"}'),
        ("t.jsonl", '{"id": "a", "X": "good film"}\n{"id": "b", "X": "slow, but good"}'),
        ("t.jsonl", '"good film"\n"slow, but good"'),
    ],
)
def test_a_string_input_takes_the_text_of_records(prefix, name, content):
    sets, _ = fed(identity(["n"], object), prefix + written(name, content))
    assert [text for each in sets for text in each["x"]] == ["good film", "slow, but good"]


@pytest.mark.parametrize("prefix", ["", "x="])
@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("t.csv", "title,review\nUp,good film", "has 2 columns"),
        ("t.csv", "1,good film\n2,bad film", "line 1 may be a heading"),
        ("t.csv", "good film\nslow, but good", "line 2 has other columns"),
        ("t.csv", "opinion\ngood film\nbad film", "line 1 may be a heading"),
        ("t.csv", "city\nOslo\nLima", "line 1 may be a heading"),
        ("t.csv", "x\nOs\0lo", "line 2 has a NUL"),
        ("t.jsonl", '{"title": "Up", "review": "good film"}', "'title'"),
    ],
)
def test_text_that_could_be_read_in_two_ways_is_refused(cli, prefix, name, content, phrase):
    cli("run", identity(["n"], object), "-d", prefix + written(name, content)).refused(2, phrase)


def test_numbers_as_exporters_quote_them(cli):
    assert fed(identity(["n", 2]), written("t.csv", '"1,234.5",2\n3,4'))[0] == [{"x": [[1234.5, 2], [3, 4]]}]
    written("t.jsonl", '{"age": "31.5", "home_city": "7"}\n{"age": "n/a", "home_city": "NA"}')
    (first, second), _ = fed(people(), "t.jsonl")
    assert (first, second["home_city"]) == ({"age": [[31.5]], "home_city": [["7"]]}, [["NA"]])
    assert math.isnan(second["age"][0][0])
    cli("run m.onnx -d", written("t.jsonl", '{"id": 1, "age": 2}')).refused(2, "no value for 'home_city'")


def test_an_empty_line_of_text_keeps_its_place():
    assert fed(identity(["n"], object), written("t.txt", "good\n\nbad\n\n"))[0] == [{"x": ["good", "", "bad"]}]


def test_files_match_inputs_as_loosely_as_columns(cli):
    written("d/Age.txt", "31.5\n44")
    written("d/Home City.txt", "Oslo\nLima, PE")
    assert fed(people(), "d") == fed("m.onnx", "d/*.txt") == ([PEOPLE], [])
    cli("run m.onnx -d 'd/Home City.txt' -d d/Age.txt").refused(2, "is named for 'home_city'")
    written("d/AGE.csv", "1\n2")
    cli("run m.onnx -d d").refused(2, "are named for 'age'")


def test_a_sample_that_happens_to_have_the_inputs_name_hides_no_others():
    for name in ("a/X.txt", "a/x2.txt"):
        written(name, "1")
    assert len(fed(identity([1]), "a")[0]) == 2
    for name in ("b/x.png", "b/cat.png"):
        Image.new("L", (2, 2)).save(written(name, ""))
    assert len(fed(identity([1, 1, 2, 2]), "b")[0]) == 2


@pytest.mark.parametrize("data", ["t.csv", "x=t.csv", "t.txt"])
def test_the_heading_of_a_column_of_text_is_no_sample(data):
    written(data.removeprefix("x="), "x\ngood film\nslow, but good\n")
    assert fed(identity(["n"], object), data)[0] == [{"x": ["good film", "slow, but good"]}]


def test_files_in_a_folder_are_used_or_named():
    for name, value in (("a/1.npz", 1), ("a/2.npz", 2), ("a/old/1.npz", 3)):
        np.savez(written(name, ""), x=np.float32([value]))
    assert fed(identity([1]), "a") == ([{"x": [1]}, {"x": [2]}], ["ignored-files"])
    for name in ("b/x.npy", "b/x2.npy", "b/y.npy"):
        np.save(written(name, ""), np.float32([1]))
    assert fed("m.onnx", "b")[1] == ["ignored-files"]
    from onnx import numpy_helper

    for name, value in (("input0", 5), ("output0", 6)):
        written(f"c/test_data_set_0/{name}.pb", numpy_helper.from_array(np.float32([value])).SerializeToString())
    assert fed("m.onnx", "c") == ([{"x": [5]}], [])


def test_saving_fewer_sets_leaves_no_mixture():
    execnet.run(identity(), input_sets=4, save_inputs="in", output_dir="out")
    written("out/inference_3/notes.txt", "mine")
    result = execnet.run("m.onnx", input_sets=2, seed=1, save_inputs="in", output_dir="out")
    assert len(fed("m.onnx", "in")[0]) == 2
    assert sorted(path.as_posix() for path in Path("out").glob("*_[23]/*")) == ["out/inference_3/notes.txt"]
    assert result.notices[0].code == "stale-folder"
    assert "inference_3" in result.notices[0].text


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("ink.png", np.uint8([[[0, 0, 0, 255], [0, 0, 0, 0]]] * 2)),
        ("unit.tif", np.float32([[0, 1]] * 2)),
        ("deep.png", np.uint16([[0, 65535]] * 2)),
    ],
)
def test_a_picture_is_read_as_a_viewer_shows_it(name, pixels):
    Image.fromarray(pixels).save(name)
    assert fed(identity([1, 1, 2, 2]), name)[0] == [{"x": [[[[0, 1], [0, 1]]]]}]


def test_text_in_a_raw_file_is_refused(cli):
    assert fed(identity(["n"], np.uint8), written("x.bin", b"\x89PNG\r\n"))[1] == []
    cli("run", identity(), "-d", written("x.bin", "1.0 2.0 3.0\n")).refused(2, "looks like plain text")
    assert fed("m.onnx", written("x.bin", np.float32([1, 2, 3]).tobytes()))[1] == []


def recording(samples, width=2, channels=1, rate=16000, name="s.wav"):
    """By the standard library, which shares no code with our reader."""
    whole = [round(each * 2 ** (8 * width - 1)) + (128 if width == 1 else 0) for each in samples]
    with wave.open(name, "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(b"".join(each.to_bytes(width, "little", signed=width > 1) for each in whole))
    return name


REST_OF_GUID = bytes.fromhex("000000001000800000aa00389b71")


def riff(encoding, width, body, *, extensible=False):
    header = struct.pack("<HHIIHH", 0xFFFE if extensible else encoding, 1, 8000, 8000 * width, width, 8 * width)
    header += struct.pack("<HHIH", 22, 8 * width, 4, encoding) + REST_OF_GUID if extensible else b""
    chunks = (
        b"WAVELIST\3\0\0\0abc\0fmt "
        + struct.pack("<I", len(header))
        + header
        + b"data"
        + struct.pack("<I", len(body))
        + body
    )
    return b"RIFF" + struct.pack("<I", len(chunks)) + chunks


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_samples_lie_between_minus_one_and_one(width):
    assert fed(identity(["batch", "samples"]), recording([-1, 0.5, 0, -0.25], width))[0] == [
        {"x": [[-1, 0.5, 0, -0.25]]}
    ]
    assert fed("m.onnx", recording([-1, 0.5, 0, -0.25], width, channels=2))[0] == [{"x": [[-0.25, -0.125]]}]


@pytest.mark.parametrize(("kind", "extensible"), [("<f4", False), ("<f8", False), ("<f4", True)])
def test_float_wav_is_known_by_its_content_and_shows_its_rate(cli, kind, extensible):
    samples = np.array([0.5, -1], kind)
    written("s.bin", riff(3, samples.itemsize, samples.tobytes(), extensible=extensible))
    out = cli("run", identity(["n"]), "-d s.bin").out
    assert "s.bin (8,000 Hz" in out
    assert "[0.5, -1" in out


def test_a_recording_is_cut_to_a_fixed_length():
    sets, notes = fed(identity([1, 2]), recording([0.5, 0.25, -0.5], rate=44100))
    assert sets == [{"x": [[0.5, 0.25]]}, {"x": [[-0.5, 0]]}]
    assert "sound-cut" in notes


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("s.m4a", b"\0\0\0\x18ftypM4A ", "ffmpeg"),
        ("s.wav", b"fLaC\0\0", "cannot be read as sound"),
        ("s.wav", riff(1, 2, b"abcd")[:-1], "cut off"),
        ("s.wav", riff(1, 2, b""), "no samples"),
        ("s.wav", b"", "cannot be read as sound"),
    ],
)
def test_unreadable_sound_is_refused(cli, name, content, phrase):
    cli("run", identity(["n"]), "-d", written(name, content)).refused(2, phrase)


def test_flac_and_a_wav_from_a_pipe_are_read():
    soundfile.write("s.flac", [0.5, -0.25], 8000)
    written("s.wav", riff(1, 2, b"")[:-4] + struct.pack("<Ihh", 2**32 - 1, 2**14, -(2**13)))
    for name in ("s.flac", "s.wav"):
        assert fed(identity(["n"]), name)[0] == [{"x": [0.5, -0.25]}]


def test_sound_is_not_fed_as_a_spectrogram(cli):
    cli("run", identity([1, 2, "frames"]), "-d", recording([0] * 4)).refused(2, "spectrogram")


@given(st.integers(0, 60), st.integers(0, 255), st.text('age,;"home_city\n\r 1.\0', max_size=30))
def test_damaged_sound_and_tables_load_or_are_refused(place, value, text):
    data = bytearray(riff(1, 2, b"abcdefgh"))
    data[place] = value
    for model, file in (
        (identity(["n"], name="i.onnx"), written("s.wav", bytes(data))),
        (people(), written("t.csv", f"age,home_city{text}")),
    ):
        try:
            assert fed(model, file)[0]
        except execnet.UsageError as error:
            assert file in str(error) or "unnamed file" in str(error)


@pytest.mark.parametrize("text", ["", "\ufeff\r\n"])
def test_an_empty_table_is_called_empty(cli, text):
    graph = Builder()
    graph.output("y", graph.node("Add", graph.input("a", ["rows"]), graph.input("b", ["rows"])), ["rows"])
    Path("rows.csv").write_text(text, "utf-8")
    cli("run", graph.save(Path("m.onnx")), "-d rows.csv").refused(2, "rows.csv is empty")


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("t.csv", "age\n1", "no column for 'state'"),
        ("t.jsonl", '{"age": 1, "state": 2}\n{"age": 1}', "t.jsonl:2 has no"),
    ],
)
def test_a_column_is_never_made_up(cli, name, content, phrase):
    graph = Builder()
    graph.output("y", graph.node("Add", graph.input("age", ["n", 1]), graph.input("state", ["n", 1])), ["n", 1])
    cli("bench", graph.save(Path("m.onnx")), "-d", written(name, content)).refused(2, phrase)


def test_thousands_beside_a_decimal_comma(cli):
    table = "age;home_city\n52.000,5;a\n1\u00a0200;b\n{};c"
    assert fed(people(), written("t.csv", table.format("3,5")))[0][0]["age"] == [[52000.5], [1200], [3.5]]
    cli("run m.onnx -d", written("t.csv", table.format("1.200"))).refused(2, "decimals or thousands")
