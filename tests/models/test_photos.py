import json
import os

import numpy
import onnx
import pytest
from models.nets import resnet_folder, save
from PIL import Image

from numweld.models import ModelError, load
from numweld.models.labels import likeliest
from numweld.models.photos import find, recipe_for

ROWS, COLUMNS = numpy.mgrid[:60, :90]
PIXELS = numpy.dstack([ROWS * 4, COLUMNS * 2, 255 - ROWS - COLUMNS]).astype("uint8")


@pytest.fixture
def read(resnet, tmp_path):
    recipe = recipe_for(load(resnet, engine="onnxruntime"))

    def read(image, name="photo.png", **options):
        image.save(tmp_path / name, **options)
        return (recipe.read(tmp_path / name).transpose(1, 2, 0) * recipe.deviation + recipe.mean) * 255

    return read


def test_the_middle_is_cut_and_scaled(read):
    got = read(Image.fromarray(PIXELS))
    centres = (numpy.arange(32) - 15.5) * 60 / int(32 / 0.875)
    numpy.testing.assert_allclose(got[:, 0, 0], (29.5 + centres) * 4, atol=1)
    numpy.testing.assert_allclose(got[0, :, 1], (44.5 + centres) * 2, atol=1)


VIT, BIT = ({"image_processor_type": f"{name}ImageProcessor"} for name in ("ViT", "Bit"))


@pytest.mark.parametrize(
    ("config", "scaled", "kept", "values"),
    [
        ({"size": 35}, (60, 40), (35, 35), lambda x: x / 127.5 - 1),
        ({"size": 35, "crop_pct": None}, (60, 40), (35, 35), lambda x: x / 127.5 - 1),
        (
            {"size": {"shortest_edge": 20}, "crop_pct": 0.5, "do_normalize": False},
            (60, 40),
            (20, 20),
            lambda x: x / 255,
        ),
        ({"size": 384, "crop_pct": 0.875}, (384, 384), (384, 384), lambda x: x / 127.5 - 1),
        ({"size": {"height": 20, "width": 48}}, (48, 20), (48, 20), lambda x: x / 127.5 - 1),
        ({"size": 35, "do_rescale": False, "image_mean": [1, 2, 3]}, (60, 40), (35, 35), lambda x: (x - [1, 2, 3]) * 2),
        ({"size": 35, "rescale_factor": 2, "do_normalize": False}, (60, 40), (35, 35), lambda x: x * 2),
        (VIT | {"size": 24, "resample": 3}, (24, 24), (24, 24), lambda x: x / 127.5 - 1),
        (
            BIT | {"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": 30, "resample": 3},
            (60, 40),
            (30, 30),
            lambda x: x / 127.5 - 1,
        ),
    ],
    ids=range(9),
)
def test_a_preprocessor_config_is_obeyed(tmp_path, config, scaled, kept, values):
    folder = resnet_folder(tmp_path / "net")
    (folder / "preprocessor_config.json").write_text(json.dumps(config), "utf-8-sig")
    photo = Image.fromarray(numpy.random.default_rng(0).integers(0, 256, (60, 90, 3), "uint8"))
    photo.save(tmp_path / "photo.png")
    left, top = ((whole - part) // 2 for whole, part in zip(scaled, kept, strict=True))
    pixels = numpy.asarray(photo.resize(scaled, Image.BICUBIC).crop((left, top, left + kept[0], top + kept[1])), float)
    model = load(folder, engine="onnxruntime")
    got = recipe_for(model).read(tmp_path / "photo.png")
    one_level = abs(values(pixels + 1) - values(pixels)).max()
    numpy.testing.assert_allclose(got.transpose(1, 2, 0), values(pixels), rtol=0, atol=1.01 * one_level)
    assert model.task().run(got[None])["logits"].shape == (1, 7)


@pytest.mark.parametrize("entry", [{"crop_pct": "2"}, {"crop_mode": "border"}, {"image_std": "[1, 2]"}], ids=str)
def test_wrong_metadata_is_named(resnet, tmp_path, entry):
    model = onnx.load(resnet)
    onnx.helper.set_model_props(model, entry)
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(ModelError, match=f"The {next(iter(entry))} in net.onnx's metadata is wrong: expected"):
        recipe_for(load(tmp_path / "net.onnx", engine="onnxruntime"))


def test_links_are_followed_once_and_photos_are_known_by_their_contents(tmp_path):
    album, elsewhere, skipped = tmp_path / "album", tmp_path / "elsewhere", []
    for folder in (album, elsewhere):
        folder.mkdir()
    for path in (album / "IMG_1", album / "IMG_2.dat", elsewhere / "a.jpg"):
        Image.fromarray(PIXELS).save(path, "JPEG")
    (album / "cars").write_text("BMW begins as a bitmap does, and is no photo.")
    os.mkfifo(album / "pipe.jpg")
    (album / "gone.jpg").symlink_to("nowhere")
    (album / "linked").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(album)
    assert [str(path.relative_to(album)) for path in find([album], skipped)] == [
        "IMG_1",
        "IMG_2.dat",
        "gone.jpg",
        "linked/a.jpg",
    ]
    assert [(path.name, reason) for path, reason in skipped] == [
        ("cars", "not a photo"),
        ("pipe.jpg", "not a photo"),
        ("back", f"the same folder as {album}"),
    ]


def test_every_kind_of_photo_gives_the_same_picture(read):
    photo, exif = Image.fromarray(PIXELS), Image.Exif()
    exif[0x0112] = 6
    for got in [
        read(photo.convert("RGBA")),
        read(photo.convert("CMYK"), "photo.jpg", quality=100),
        read(photo.rotate(90, expand=True), "photo.jpg", quality=100, exif=exif),
    ]:
        numpy.testing.assert_allclose(got, read(photo), atol=4)
    grey = PIXELS[..., 0]
    for image in [
        Image.fromarray(grey),
        Image.fromarray(grey.astype("uint16") * 257),
        Image.fromarray(grey).convert("LA"),
    ]:
        numpy.testing.assert_allclose(read(image), read(photo)[..., [0, 0, 0]], atol=1)


def test_what_is_transparent_is_white_and_one_pixel_will_do(read):
    numpy.testing.assert_allclose(read(Image.new("RGBA", (1, 1), (9, 9, 9, 0))), 255, atol=0.01)


def test_the_model_s_input_decides_the_layout(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    for kind, shape in [("uint8[1, 20, 24, 3]", (20, 24, 3)), ("float[n, 1, h, w]", (1, 224, 224))]:
        model = load(save(tmp_path, f"({kind} x) => ({kind} y) {{ y = Identity(x) }}"), engine="onnxruntime")
        pixels = recipe_for(model).read(tmp_path / "photo.png")
        assert (pixels.shape, pixels.dtype) == (shape, model.inputs[0].dtype)
    with pytest.raises(ModelError, match="not one batch of photos"):
        recipe_for(load(save(tmp_path, "(float[2] x) => (float[2] y) { y = Relu(x) }"), engine="onnxruntime"))


def test_logits_become_probabilities_and_probabilities_stay():
    for scores in (numpy.array([0.2, 0.7, 0.1]), numpy.log([0.2, 0.7, 0.1]) + 900):
        assert likeliest(scores, [], 2) == [(1, "class 1", pytest.approx(0.7)), (0, "class 0", pytest.approx(0.2))]
