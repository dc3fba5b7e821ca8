import numpy
import pytest
from models.nets import save
from PIL import Image

from numweld.models import ModelError, load
from numweld.models.labels import likeliest
from numweld.models.photos import recipe_for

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
    centres = (numpy.arange(32) - 15.5) * 60 * 0.875 / 32
    numpy.testing.assert_allclose(got[:, 0, 0], (29.5 + centres) * 4, atol=1)
    numpy.testing.assert_allclose(got[0, :, 1], (44.5 + centres) * 2, atol=1)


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
