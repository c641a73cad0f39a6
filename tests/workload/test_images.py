"""How an image becomes an input: its size, its depth, and what the model's files say."""

import json
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graphs import Builder
from PIL import Image
from support import identity

import execnet_bench as execnet
from execnet_bench.measuring.loaded_model import LoadedModel
from execnet_bench.measuring.shared_inputs import model_on
from execnet_bench.measuring.subject import Subject
from execnet_bench.measuring.survey import survey
from execnet_bench.report.runs import given_data

FREE = (1, 3, "height", "width")
CLIP = {"size": {"shortest_edge": 8}, "crop_size": 6, "resample": 3, "image_mean": [0.1, 0.2, 0.3], "image_std": 0.5}


def photo(width=20, height=10, name="a.png"):
    Path(name).parent.mkdir(exist_ok=True)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
    image.save(name)
    return image


def planned(model, data="a.png", **options):
    return LoadedModel(Subject.of(str(model), execnet.Settings.of(data=data, **options))).workload


def fed(model, data="a.png", **options):
    return planned(model, data, **options).sets[0]["x"]


def configured(document):
    Path("preprocessor_config.json").write_text(json.dumps(document))


def planes(image):
    return np.asarray(image).transpose(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        (FREE, {}, (1, 3, 48, 192)),
        ((None, None, None, 3), {}, (1, 48, 192, 3)),
        ((1, 3, 24, "width"), {}, (1, 3, 24, 96)),
        (FREE, {"dim": "width=96"}, (1, 3, 24, 96)),
        (FREE, {"shape": "1x3x5x7"}, (1, 3, 5, 7)),
    ],
)
def test_an_image_keeps_its_size_or_its_proportions(shape, options, expected):
    photo(192, 48)
    workload = planned(identity(shape), **options)
    assert workload.sets[0]["x"].shape == expected and not workload.notices


def test_each_image_has_its_own_upright_size(cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = photo(name="d/0.png")
    for name in ("1.png", "2.jpg", "3.tif"):
        image.save(f"d/{name}", exif=exif)
    sets = planned(identity(FREE), "d").sets
    assert [each["x"].shape[2:] for each in sets] == [(10, 20), (20, 10), (20, 10), (20, 10)]
    for turned in (sets[1], sets[3]):
        assert np.allclose(turned["x"] * 255, planes(image.rotate(-90, expand=True)), atol=1e-3)
    Path("d/0.png").write_bytes(b"no picture")
    done = cli("run m.onnx -d d --json -")
    assert done.code == 2 and done.json["runs"][0]["summary"]["count"] == 3


def test_sides_are_rounded_for_a_model_that_halves_and_doubles_them(cli):
    graph = Builder()
    x = graph.input("x", FREE)
    small = graph.node("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4])
    graph.output("y", graph.node("Add", x, graph.node("Resize", small, "", np.float32([1, 1, 4, 4]))))
    photo(21, 11)
    done = cli("run", graph.save(Path("m.onnx")), "-d a.png")
    assert done.code == 0 and not done.notices and "21x11, resized to 20x12" in done.out


@pytest.mark.parametrize(("other", "size"), [((224, 224), "224x224"), ((48, 1), "96x48")])
def test_a_model_that_refuses_the_own_size_gets_what_it_takes(cli, other, size):
    graph = Builder()
    graph.output("y", graph.node("Add", graph.input("x", FREE), np.ones(other, np.float32)))
    photo()
    done = cli("run", graph.save(Path("m.onnx")), "-d a.png")
    assert done.code == 0 and f"resized to {size}" in done.out


def test_the_preprocessor_is_applied_and_printed():
    configured(CLIP)
    pixels = planes(photo().resize((16, 8), 3).crop((5, 1, 11, 7))) / 255
    workload = planned(identity(FREE))
    assert np.allclose(workload.sets[0]["x"], (pixels - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5)
    assert workload.sources["x"] == (
        "a.png (20x10, resized to 16x8, cropped to 6x6, scaled to 0..1, mean 0.1,0.2,0.3, std 0.5; "
        "from preprocessor_config.json)"
    )
    assert np.allclose(fed("m.onnx", mean="0"), pixels / 0.5)
    assert np.allclose(fed("m.onnx", mean="127.5"), (pixels - 0.5) / 0.5, atol=1e-6)
    assert "resized to 32x16, cropped to 12x12" in planned("m.onnx", shape="1x3x12x12").sources["x"]


@pytest.mark.parametrize(
    ("document", "done"),
    [
        ({"size": 8}, "20x10, resized to 8x8, scaled"),
        ({"size": 7, "crop_pct": 0.875}, "resized to 16x8, cropped to 7x7"),
        ({"size": 8, "crop_size": 6, "image_processor_type": "DeiTImageProcessor"}, "resized to 8x8, cropped to 6x6"),
        ({"size": {"shortest_edge": 8, "longest_edge": 12}}, "resized to 12x6, scaled"),
        ({"size": 8, "do_resize": False, "do_rescale": False}, "(20x10, scaled to 0..255;"),
    ],
)
def test_each_way_to_state_a_size(document, done):
    configured(document)
    photo()
    assert done in planned(identity(FREE)).sources["x"]


def test_the_configuration_of_timm_is_applied():
    stated = {"input_size": [3, 4, 4], "crop_pct": 0.8, "mean": [0.5] * 3, "std": [0.25] * 3}
    Path("config.json").write_text(json.dumps({"pretrained_cfg": stated}))
    photo()
    assert "resized to 10x5, cropped to 4x4, scaled to 0..1, mean 0.5," in planned(identity(FREE)).sources["x"]


@pytest.mark.parametrize(
    ("document", "phrase", "flags"),
    [
        ({"do_pad": True}, "-s x=1x3xHxW", "-s x=1x3x4x4"),
        ({"do_normalize": True}, "--mean and --std", "--mean 0 --std 1"),
        ({"size": "large"}, "Mend that file", ""),
        ({"image_mean": 0, "image_std": 0}, "Mend that file", ""),
    ],
)
def test_a_setting_that_cannot_be_applied_is_refused(cli, document, phrase, flags):
    configured(document)
    photo()
    cli("run", identity(FREE), "-d a.png").refused(2, "preprocessor_config.json", phrase)
    assert cli("run m.onnx", f"-d a.png {flags}" if flags else "").code == 0


def test_a_mean_may_be_on_either_scale(cli):
    pixels, model = planes(photo()), identity(FREE)
    assert np.allclose(fed(model, mean="127.5", std="51"), fed(model, mean="0.5", std="0.2"), atol=1e-6)
    assert np.allclose(fed(model, mean="104"), pixels - 104.0)
    cli("run", model, "-d a.png --mean 127.5 --std 0.2").refused(2, "one scale")


@pytest.mark.parametrize(("colour_type", "bands"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_a_png_keeps_its_16_bits(colour_type, bands):
    values = np.arange(1000, 1000 + 4 * bands).reshape(2, 2, bands)
    if bands in (2, 4):
        values[..., -1] = 65535
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", 2, 2, 16, colour_type, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND")
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    colour = values[..., : 1 if bands < 3 else 3]
    assert np.allclose(fed(identity((1, 2, 2, 3))) * 65535, colour, atol=0.01, rtol=0)
    assert (fed(identity((1, 2, 2, 3), np.uint16)) == colour).all()
    assert (fed(identity((1, 2, 2, 3), np.uint8)) == 4).all()


def test_a_float_tiff_keeps_its_values(cli):
    values = np.float32([[0.0001, -3], [1000.5, 1]])
    Image.fromarray(values).save("a.tif")
    assert (fed(identity((1, 1, 2, 2)), "a.tif") == values).all()
    assert (fed("m.onnx", "a.tif", std="4") == values / 4).all()
    cli("run", identity((1, 1, 2, 2), np.uint8), "-d a.tif").refused(2, "outside 0..1")


def metadata(mean, std):
    builder = pytest.importorskip("flatbuffers").Builder()

    def table(slot, *offsets, kind=0):
        builder.StartObject(5)
        builder.PrependUint8Slot(0, kind, 0)
        for at, offset in enumerate(offsets, slot):
            builder.PrependUOffsetTRelativeSlot(at, offset, 0)
        return builder.EndObject()

    root = table(1, table(0, *(builder.CreateNumpyVector(np.float32(each)) for each in (mean, std))), kind=1)
    for slot in (4, 2, 3):  # of the process units, the inputs and the subgraphs
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(root)
        root = table(slot, builder.EndVector())
    builder.Finish(root)
    return np.frombuffer(builder.Output(), np.uint8)


def test_the_metadata_of_a_tflite_model_is_applied():
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    from tflite_graphs import LiteBuilder

    graph, entry = LiteBuilder(), schema.MetadataT()
    graph.node("ABS", [graph.input("x", [1, 10, 20, 3])], graph.output("y", [1, 10, 20, 3]))
    entry.name, entry.buffer = "TFLITE_METADATA", graph.graph.tensors[graph.constant(metadata([127], [128]))].buffer
    graph.model.metadata = [entry]
    pixels, model = np.asarray(photo()), graph.save(Path("m.tflite"))
    assert np.allclose(fed(model), (pixels - 127.0) / 128)
    assert np.allclose(fed(model, mean="0", std="1"), pixels / 255)
    assert "mean 127, std 128; from the model's metadata" in planned(model).sources["x"]


def twin(scale=1, zero_point=0):
    graph = Builder()
    x = graph.input("x", (1, 3, 10, 20), np.uint8)
    graph.output("y", graph.node("DequantizeLinear", x, np.float32(scale), np.uint8(zero_point)), (1, 3, 10, 20))
    return graph.save(Path("twin.onnx"))


def test_a_twin_with_a_scale_of_1_gets_whole_pixels():
    pixels, model = planes(photo()), identity((1, 3, 10, 20))
    assert (fed(twin(), quantize_input=True) == pixels).all() and (fed("twin.onnx") == pixels).all()
    baseline = Subject.of(str(model), execnet.Settings.of(data="a.png"))
    shared = LoadedModel(replace(baseline, twin=Subject.of("twin.onnx", baseline.settings))).workload
    assert (shared.sets[0]["x"] == pixels).all()
    assert (model_on(Subject.of("twin.onnx", baseline.settings), shared)[0].workload.sets[0]["x"] == pixels).all()


def test_a_comparison_says_what_was_done_to_the_image():
    photo()
    assert given_data(execnet.run(identity(FREE), data="a.png").runs * 2) == [
        ("inputs", "a.png (20x10, scaled to 0..1)")
    ]


def test_a_candidate_with_another_preprocessor_gets_its_own_values():
    photo()
    subjects = []
    for folder, mean in (("old", 0), ("new", 1)):
        subjects.append(Subject.of(str(identity(FREE, name=f"{folder}/m.onnx")), execnet.Settings.of(data="a.png")))
        Path(folder, "preprocessor_config.json").write_text(json.dumps({"image_mean": mean, "image_std": 1}))
    shared = LoadedModel(replace(subjects[0], relative=subjects[1].path)).workload
    assert np.allclose(survey(subjects[1], shared).workload.sets[0]["x"], shared.sets[0]["x"] - 1, atol=1e-6)


def test_a_quantized_input_gets_the_stated_real_numbers():
    pixels = planes(photo())
    configured({"image_mean": 0.5, "image_std": 0.5})
    assert np.allclose((fed(twin(0.02, 100)) - 100.0) * 0.02, pixels / 127.5 - 1, atol=0.011)
