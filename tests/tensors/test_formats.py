"""Every type and every file, in and out."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import Builder
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from onnx import helper, numpy_helper
from PIL import Image
from support import identity, quantized, scaling

import execnet_bench as execnet
from execnet_bench.tensors import dtypes, formats
from execnet_bench.tensors.spec import Spec

TYPES = (
    "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool bfloat16 float8_e4m3fn int4 uint4"
)


def printed(model, **options):
    result = execnet.run(model, full_output=True, **options)
    assert result.exit_code == 0, result
    return [[output.values for output in result.runs[0].outputs[at]] for at in result.runs[0].samples.output]


@pytest.mark.parametrize("name", TYPES.split())
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pb", ".json", ".bin", ".txt", ".csv"])
def test_every_type_goes_through_every_format_without_loss(name, suffix):
    kind, spec = dtypes.numpy_type(name), Spec("x", name, (3,))
    if dtypes.is_float(name):
        value = np.array([1 / 3, float(ml_dtypes.finfo(kind).max), -0.0]).astype(kind)
    else:
        value = np.array([*dtypes.integer_range(name), 1], dtypes.widened(np.zeros(0, kind)).dtype).astype(kind)
    formats.write_value(Path(f"x{suffix}"), value, spec)
    assert dtypes.cast(formats.read_value(Path(f"x{suffix}"), spec, print), name, "x").tobytes() == value.tobytes()


@pytest.mark.parametrize("name", ["float16", "int8", "uint32", "bool", "bfloat16", "float8_e4m3fn", "int4", "uint4"])
def test_the_runtime_sees_the_values_that_were_given(name):
    graph = Builder(21)
    graph.output("y", graph.node("Cast", graph.input("x", [3], dtypes.numpy_type(name)), to=1), [3])
    values = {"int4": [-8, 7, -1], "bool": [1, 0, 1]}.get(name, [1, 0, 6])
    Path("x.json").write_text(json.dumps(values))
    assert printed(graph.save(Path("m.onnx")), data="x.json") == [[values]]


def test_int4_comes_out_packed_low_nibble_first():
    graph = Builder(21)
    zero = np.zeros((), ml_dtypes.int4)
    graph.output("y", graph.node("QuantizeLinear", graph.input("x", [3]), np.float32(1), zero), [3], ml_dtypes.int4)
    Path("x.txt").write_text("1 -2 7")
    assert printed(graph.save(Path("m.onnx")), data="x.txt", write_outputs_to_file="y.bin") == [[[1, -2, 7]]]
    assert Path("y.bin").read_bytes() == b"\xe1\x07"


FLOATS = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2])


@pytest.mark.parametrize(
    ("shape", "kind", "value"),
    [
        ([], np.float32, 2.5),
        ([0], np.float32, []),
        (None, np.float32, [[1.0], [2.0]]),
        ([2], object, ["naïve, 模型", ""]),
        (None, helper.make_sequence_type_proto(FLOATS), [[1.0, 2.0], [3.0, 4.0]]),
        (None, helper.make_optional_type_proto(FLOATS), [1.0, 2.0]),
    ],
    ids=["scalar", "empty", "any rank", "strings", "sequence", "optional"],
)
def test_unusual_values_pass_through_and_can_be_generated(cli, shape, kind, value):
    Path("x.json").write_text(json.dumps(value))
    assert cli("run", identity(shape, kind), "-d x.json -w y.json --expect x.json").code == 0
    assert json.loads(Path("y.json").read_text()) == value
    assert cli("run m.onnx").code == 0


def test_a_map_is_an_input():
    graph = Builder()
    kind = helper.make_map_type_proto(onnx.TensorProto.STRING, helper.make_tensor_type_proto(1, []))
    vector = graph.node(
        "DictVectorizer", graph.input("x", None, kind), domain="ai.onnx.ml", string_vocabulary=["a", "b"]
    )
    graph.output("y", vector)
    Path("x.json").write_text('{"b": 2}')
    assert printed(graph.save(Path("m.onnx")), data="x.json") == [[[0, 2]]]


def test_awkward_names_work_in_flags_and_in_saved_files(cli):
    graph = Builder()
    inputs = [graph.input(name, ["n"]) for name in ("input:0", "onnx::Conv_1", "a=b", "x, 模型")]
    for name, source in zip(("/a/b", "a_b", "../up", "A_B"), inputs, strict=True):
        graph.output(name, source, ["n"])
    Path("three.txt").write_text("3")
    flags = "--fill input:0=1,onnx::Conv_1=2 -d a=b=three.txt --fill 'x, 模型=4' -s onnx::Conv_1=1"
    assert cli("run", graph.save(Path("m.onnx")), flags, "--output-dir out --save-inputs in").code == 0
    saved = list(Path("out/inference_0").iterdir())
    assert sorted(np.load(path).item() for path in saved) == [1, 2, 3, 4]
    assert len({path.name.lower() for path in saved}) == 4
    assert cli("run m.onnx -d in --expect out").code == 0
    cli("run m.onnx --fill input:1=1").refused(2, "Did you mean 'input:0'?")


def test_a_test_data_folder_is_read_by_number(cli):
    graph = Builder()
    graph.output("y", graph.node("Concat", *(graph.input(f"in{at}", [1]) for at in range(11)), axis=0))
    for number in (2, 10):
        Path(folder := f"data/test_data_set_{number}").mkdir(parents=True)
        values = np.arange(11, dtype=np.float32) + number
        for name, value in {"output_0": values, **{f"input_{at}": values[[at]] for at in range(11)}}.items():
            onnx.save_tensor(numpy_helper.from_array(value), f"{folder}/{name}.pb")
    assert printed(graph.save(Path("m.onnx")), data="data", expect="data") == [[[*range(2, 13)]], [[*range(10, 21)]]]


@pytest.mark.parametrize(
    "content",
    [
        b"### From the lab\n#a b c\n1.5 2 3\n4 5 6",
        b"1.5,2,3\r\n\r\n4,5,6\r\n",
        b"\xef\xbb\xbfa;b;c\n1,5;2;3\n;;\n4;5;6\n",
        "1.5\t2\t3\r\n4\t5\t6\r\n".encode("utf-16"),
        b'Report,,\n"a","b","c"\n"1.5","2","3"\r"4","5","6"',
        b",a,b,c\n0,1.5,2,3\n1,4,5,6\n",
        b"[[1.5 2. 3.]\n [4. 5. 6.]]",
    ],
)
def test_text_as_people_save_it(content):
    Path("x.csv").write_bytes(content)
    assert printed(identity(["rows", 3]), data="x.csv") == [[[1.5, 2, 3, 4, 5, 6]]]


@pytest.mark.parametrize(
    ("name", "content", "dtype", "phrase"),
    [
        ("x.txt", b"1\n2x\n3", np.float32, "line 2: '2x' is not a number"),
        ("x.csv", b"#DIV/0!,2,3\n1,2,3", np.float32, "line 1: '#DIV/0!' is not a number"),
        ("x.csv", b"#N/A\n1\n2\n3", np.int32, "line 1: column 1 has no value"),
        ("x.csv", b"1 234.5;2", np.float32, "'1 234.5' may be one number or two"),
        ("x.csv", "a\nSão Paulo".encode("cp1252"), object, "line 2: this is not UTF-8"),
        ("x.txt", b"", object, "holds no strings"),
        ("x.csv", b"1,,3", np.int32, "column 2 has no value"),
        ("x.csv", b"1,234;2;3", np.float32, "decimals or thousands"),
        ("x.txt", b"1 2.5 3", np.int32, "2.5, which int32 cannot hold"),
        ("x.txt", b"1 300 3", np.uint8, "300, which uint8 cannot hold"),
        ("x.bin", bytes(11), np.float32, "has 11 bytes, but 'x' (float32) needs 12"),
        ("x.npy", b"\x93NUMPY\x01", np.float32, "not a whole NumPy file"),
        ("x.json", b"[[1], [2, 3]]", np.float32, "rows differ"),
    ],
)
def test_bad_data_is_refused_with_its_cause(cli, name, content, dtype, phrase):
    Path(name).write_bytes(content)
    cli("run", identity([3], dtype), "-d", name).refused(2, phrase)


def test_a_pickle_is_never_loaded(cli):
    np.save("x.npy", np.array([{}, {}, {}]), allow_pickle=True)
    cli("run", identity(), "-d x.npy").refused(2, "pickled")


@given(arrays(np.float32, st.tuples(st.integers(1, 4), st.integers(2, 4))), st.sampled_from([".txt", ".csv", ".tsv"]))
def test_any_floats_read_back_from_text(value, suffix):
    spec = Spec("x", "float32", value.shape)
    formats.write_value(Path(f"x{suffix}"), value, spec)
    np.testing.assert_array_equal(formats.read_value(Path(f"x{suffix}"), spec, print).astype(np.float32), value)


@given(st.text('0123456789.,;-+e" \t\n\r[]()a|#\0é−', max_size=30), st.sampled_from([".csv", ".json", ".pb"]))
def test_any_file_gives_an_array_or_a_usage_error(text, suffix):
    Path(f"x{suffix}").write_bytes(text.encode())
    try:
        value = formats.read_value(Path(f"x{suffix}"), Spec("x", "float32"), lambda *_: None)
    except execnet.UsageError as error:
        assert f"x{suffix}" in str(error)
    else:
        assert isinstance(value, np.ndarray)


@pytest.mark.parametrize(
    ("shape", "expected"), [([1, 3, 1, 2], [1, 1, -1, -1, -1, -1]), ([1, 2, 1, 3], [1, -1, -1] * 2)]
)
def test_a_folder_of_images_is_resized_laid_out_and_normalized(shape, expected):
    Path("images").mkdir()
    for name, colour in (("2.png", "red"), ("10.png", "white")):
        Image.new("RGB", (9, 7), colour).save(f"images/{name}")
    assert printed(identity(shape), data="images", mean="0.5", std="0.5") == [[expected], [[1] * 6]]


@pytest.mark.parametrize(("scale", "zero", "raw"), [(0.5, 10, [12, 14, 18]), ([0.5, 1, 2], [0, 1, 2], [2, 3, 4])])
def test_quantizing_and_dequantizing(scale, zero, raw):
    Path("x.txt").write_text("1.0 2.0 4.0")
    model = quantized(scale, zero)
    assert printed(model, data="x.txt", quantize_input=True) == [[raw]]
    assert printed(model, data="x.txt", quantize_input=True, dequantize_output=True) == [[[1, 2, 4]]]


@pytest.mark.parametrize("flag", ["-q", "-l"])
def test_without_a_scale_they_say_so(cli, flag):
    Path("x.txt").write_text("1 2 3")
    cli("run", scaling(), "-d x.txt", flag).refused(2, "no scale and zero point")
