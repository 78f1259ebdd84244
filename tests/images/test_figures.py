import numpy as np
import pypdfium2
import pytest
from PIL import Image

from copyrisk.errors import InputError
from copyrisk.images.figures import crop_panel, is_pdf, pdf_images

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
COLOUR = "/ColorSpace /DeviceRGB /BitsPerComponent 8"


def stream(entries, data):
    return f"<< {entries} /Length {len(data)} >>\nstream\n".encode() + data + b"\nendstream"


@pytest.fixture
def pdf(tmp_path):
    """A 200×100 point page that may draw the image /I, and the form /F, which shows its left half."""

    def write(content, page="", image=COLOUR, data=None, trailer=""):
        resources = "/Resources << /XObject << /I 5 0 R /F 6 0 R >> >>"
        objects = [
            b"<< /Type /Catalog /Pages 2 0 R >>",
            b"<< /Type /Pages /Kids [3 0 R] /Count 1 /MediaBox [0 0 200 100] >>",
            f"<< /Type /Page /Parent 2 0 R /Contents 4 0 R {resources} {page} >>".encode(),
            stream("", content.encode()),
            stream(f"/Subtype /Image /Width 30 /Height 20 {image}", data or RGB.tobytes()),
            stream(
                f"/Subtype /Form /BBox [0 0 15 20] /Matrix [2 0 0 2 6 0] {resources}",
                b"30 0 0 20 0 0 cm /I Do",
            ),
        ]
        body = b"".join(b"%d 0 obj\n%s\nendobj\n" % item for item in enumerate(objects, 1))
        path = tmp_path / "paper.pdf"
        path.write_bytes(b"%PDF-1.4\n" + body + f"trailer << /Root 1 0 R {trailer} >>\n%%EOF".encode())
        return path

    return write


@pytest.mark.parametrize("page", ["", "/Rotate 90", "/Rotate 180", "/Rotate 270 /CropBox [4 6 60 90]"])
@pytest.mark.parametrize(
    "content",
    [
        "60 0 0 40 10 10 cm /I Do",
        "-60 0 0 40 70 10 cm /I Do",
        "60 0 0 -40 10 50 cm /I Do",
        "0 60 -40 0 50 10 cm /I Do",
        "0 -60 -40 0 50 70 cm /I Do",
        "20 14 30 20 re W n 60 0 0 40 10 10 cm /I Do",
        "1 0 0 1 10 20 cm /F Do",
        "0 0 200 50 re W n 0 1 -1 0 56 30 cm /F Do",
    ],
)
def test_an_image_has_its_own_resolution_and_looks_as_on_the_page(pdf, content, page):
    path = pdf(content, page)
    (image,) = pdf_images(path, 1)
    with pypdfium2.PdfDocument(path) as document:
        # At two points a pixel and four dots a point, each pixel of the image is drawn 8×8.
        shown = np.asarray(document[0].render(scale=4, no_smoothimage=True).to_pil().convert("RGB"))
    top, left, height, width = (round(4 * n) for n in (image.top, image.left, image.height, image.width))
    np.testing.assert_array_equal(image.pixels, shown[top + 4 : top + height : 8, left + 4 : left + width : 8])
    assert (shown != 255).any(axis=2).sum() == height * width


def test_images_come_in_reading_order_and_hidden_ones_are_left_out(pdf):
    places = [(100, 10), (100, 62), (10, 8), (500, 10), (10, 60)]
    images = pdf_images(pdf(" ".join(f"q 30 0 0 20 {x} {y} cm /I Do Q" for x, y in places)), 1)
    assert [(image.left, image.top) for image in images] == [(10, 20), (100, 18), (10, 72), (100, 70)]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("/ColorSpace /DeviceGray", RGB[..., :1] % 2),
        ("/ColorSpace /DeviceGray /Decode [1 0]", 255 - RGB[..., :1] % 2),
        (
            "/ColorSpace [/Indexed /DeviceRGB 1 <FF0000 0010FF>]",
            np.uint8([[255, 0, 0], [0, 16, 255]])[RGB[..., 0] % 2],
        ),
    ],
)
def test_grey_and_palette_images(pdf, entries, expected):
    path = pdf("30 0 0 20 0 0 cm /I Do", image=f"{entries} /BitsPerComponent 8", data=(RGB[..., 0] % 2).tobytes())
    np.testing.assert_array_equal(pdf_images(path, 1)[0].pixels, expected, strict=True)


def test_a_jpeg_in_a_pdf(tmp_path):
    Image.new("RGB", (40, 24), (200, 60, 20)).save(tmp_path / "a.pdf")
    (image,) = pdf_images(tmp_path / "a.pdf", 1)
    assert image.pixels.shape == (24, 40, 3)
    assert np.abs(image.pixels - np.array([200, 60, 20])).max() <= 3


def test_unusable_documents_get_a_message(pdf):
    path = pdf("")
    assert is_pdf(path) and pdf_images(path, 1) == []
    for page in (0, 2):
        with pytest.raises(InputError, match=f"no page {page}: its pages are 1 to 1"):
            pdf_images(path, page)
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /ID [<01> <01>]"
    with pytest.raises(InputError, match="is encrypted"):
        pdf_images(pdf("", trailer=lock), 1)
    path.write_text("text")
    assert not is_pdf(path)
    with pytest.raises(InputError, match="not a PDF"):
        pdf_images(path, 1)
    with pytest.raises(InputError, match="cannot be opened"):
        pdf_images(path.with_name("missing.pdf"), 1)


def test_crop_is_left_top_width_height():
    np.testing.assert_array_equal(crop_panel(RGB, "5, 2,25,10", "x"), RGB[2:12, 5:])


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ("1,2,3", "is not LEFT"),
        ("-1,0,3,3", "is not LEFT"),
        ("0,0,0,3", "empty"),
        ("5,2,26,10", "30 pixels wide"),
    ],
)
def test_bad_crops_get_a_message(box, message):
    with pytest.raises(InputError, match=message):
        crop_panel(RGB, box, "x")
