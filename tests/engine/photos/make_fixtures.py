"""Writes fixtures/: one made-up picture as Pillow and OpenCV save and resize it."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

FOLDER = Path(__file__).parent / "fixtures"
SIZES = [(7, 5), (10, 6), (31, 17), (9, 20)]
OPENCV_FILTERS = ["NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4"]


def write_encodings() -> None:
    y, x = np.mgrid[:12, :20]
    pixels = np.dstack([40 + 9 * x, 220 - 15 * y, 30 + 4 * x + 6 * y]).astype("uint8")
    clean = Image.fromarray(pixels)
    translucent = clean.copy()
    translucent.putalpha(128)
    palette = clean.quantize(256, Image.Quantize.MAXCOVERAGE)
    grey = clean.convert("L")

    for suffix in ["png", "bmp", "tiff", "webp"]:
        clean.save(FOLDER / f"clean.{suffix}", lossless=True)
        translucent.save(FOLDER / f"alpha.{suffix}", lossless=True)
    for suffix in ["png", "bmp", "tiff", "gif"]:
        palette.save(FOLDER / f"palette.{suffix}")
        grey.save(FOLDER / f"grey.{suffix}")
    for suffix in ["png", "tiff"]:
        translucent.convert("LA").save(FOLDER / f"grey-alpha.{suffix}")
        deep = pixels[..., ::-1].astype("uint16") * 257
        cv2.imwrite(str(FOLDER / f"16-bit.{suffix}"), deep)
    clean.convert("CMYK").save(FOLDER / "cmyk.tiff", compression="tiff_lzw")
    clean.convert("YCbCr").save(FOLDER / "jpeg.tiff", compression="jpeg", quality=98)
    clean.save(FOLDER / "big.tiff", big_tiff=True)
    clean.save(FOLDER / "lossy.webp", quality=100)
    clean.save(FOLDER / "clean.jpg", quality=98, subsampling=0)
    clean.save(FOLDER / "progressive.jpg", quality=98, subsampling=0, progressive=True)
    clean.convert("CMYK").save(FOLDER / "cmyk.jpg", quality=98)
    grey.save(FOLDER / "grey.jpg", quality=98)

    stored_as = {
        2: Image.Transpose.FLIP_LEFT_RIGHT,
        3: Image.Transpose.ROTATE_180,
        4: Image.Transpose.FLIP_TOP_BOTTOM,
        5: Image.Transpose.TRANSPOSE,
        6: Image.Transpose.ROTATE_90,
        7: Image.Transpose.TRANSVERSE,
        8: Image.Transpose.ROTATE_270,
    }
    for orientation, turn in stored_as.items():
        exif = Image.Exif()
        exif[274] = orientation
        for suffix in ["png", "jpg", "tiff", "webp"] if orientation == 6 else ["png"]:
            path = FOLDER / f"exif-{orientation}.{suffix}"
            clean.transpose(turn).save(path, exif=exif, **best_quality(suffix))


def best_quality(suffix: str) -> dict[str, int]:
    return {"quality": 98, "subsampling": 0} if suffix == "jpg" else {"lossless": True}


def write_resizes() -> None:
    """Each filter's file holds raw RGB pixels, for one size after another."""
    noise = np.random.default_rng(1).integers(0, 256, (12, 20, 3), dtype="uint8")
    picture = Image.fromarray(noise)
    picture.save(FOLDER / "noise.png")
    for name in OPENCV_FILTERS:
        mode = getattr(cv2, f"INTER_{name}")
        results = [cv2.resize(noise, size, interpolation=mode).tobytes() for size in SIZES]
        (FOLDER / f"opencv-{name.lower()}.rgb").write_bytes(b"".join(results))
    results = [picture.resize(size, Image.Resampling.BILINEAR).tobytes() for size in SIZES]
    (FOLDER / "pillow-bilinear.rgb").write_bytes(b"".join(results))


if __name__ == "__main__":
    write_encodings()
    write_resizes()
