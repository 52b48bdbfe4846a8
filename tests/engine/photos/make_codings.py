"""Writes fixtures/codings/: a made-up picture in many codings, and what Pillow or libtiff reads from each.

Needs Pillow, tifffile and imagecodecs, and cjpeg, tiffcp and tiff2rgba on the path.
index.txt names each file, its picture in pixels.rgb, and by how many levels rounding may differ.
"""

import io
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageCms, ImageOps

FOLDER = Path(__file__).parent / "fixtures" / "codings"
WIDTH, HEIGHT = 19, 18
RANDOM = np.random.default_rng(1)
RGB = RANDOM.integers(0, 256, (6, 7, 3), dtype="uint8").repeat(3, 0).repeat(3, 1)[:, :WIDTH]
GREY = RGB[..., 0]
INKS = np.dstack([RGB, GREY[::-1] // 2])
PICTURE = Image.fromarray(RGB)

# A name, the file, its pixels, and the levels of rounding.
Coding = tuple[str, bytes, bytes, int]


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def by_pillow(name: str, file: bytes, levels: int = 0) -> Coding:
    return name, file, ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB").tobytes(), levels


def by_libtiff(name: str, file: bytes, levels: int = 0) -> Coding:
    return name, file, by_pillow(name, converted(file, "tiff2rgba -n"))[2], levels


def converted(file: bytes, command: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source"), Path(folder, "target")
        source.write_bytes(file)
        subprocess.run([*command.split(), source, target], check=True)
        return target.read_bytes()


def cjpeg(options: str) -> bytes:
    return subprocess.check_output(["cjpeg", *options.split()], input=saved(PICTURE, "ppm"))


def jpegs() -> Iterator[Coding]:
    for name, options in {
        "420-restarts": "-restart 1B",
        "422": "-optimize -sample 2x1",
        "311": "-optimize -sample 3x1",
        "mixed-sampling": "-optimize -sample 1x1,2x1,1x2",
        "progressive": "-progressive -restart 3B",
        "arithmetic": "-arithmetic -restart 2B",
        "arithmetic-progressive": "-arithmetic -progressive",
        "rgb": "-optimize -rgb",
        "lossless": "-lossless 6 -restart 5",
    }.items():
        yield by_pillow(f"{name}.jpg", cjpeg(options))
    with tempfile.NamedTemporaryFile("w") as script:
        print("0; 1 2;", file=script, flush=True)
        yield by_pillow("two-scans.jpg", cjpeg(f"-optimize -scans {script.name}"))
    yield by_pillow("ycck.jpg", imagecodecs.jpeg8_encode(INKS, 75, colorspace="CMYK", outcolorspace="YCCK"))


def tiff(samples: np.ndarray, **options: object) -> bytes:
    tifffile.imwrite(file := io.BytesIO(), samples, metadata=None, software=False, **options)
    return file.getvalue()


def tiff_around(strip: bytes, tags: dict[int, list[int]]) -> bytes:
    """For the codings that no library writes any more. Each tag has one or two SHORT values."""
    tags = {256: [WIDTH], 257: [HEIGHT], 273: [256], 279: [len(strip)], **tags}
    entries = [struct.pack("<HHI2H", tag, 3, len(it), *[*it, 0][:2]) for tag, it in sorted(tags.items())]
    return (b"II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(entries)).ljust(256, b"\0") + strip


def tiffs() -> Iterator[Coding]:
    plain, bilevel = tiff(RGB), saved(PICTURE.convert("1"), "tiff")
    planes = {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib"}
    yield by_pillow("tiled-planar.tiff", tiff(RGB.transpose(2, 0, 1), tile=(16, 16), **planes))
    wide = RGB.astype("uint16") * 257
    yield by_pillow("16-bit-predicted.tiff", tiff(wide, byteorder=">", compression="lzw", predictor=True))
    for name in ["packbits", "lzma", "zstd"]:
        yield by_pillow(f"{name}.tiff", tiff(RGB, compression=name, rowsperstrip=10))
    yield "webp.tiff", tiff(RGB, compression="webp"), RGB.tobytes(), 0
    floats = (RGB / 255).astype("float32")
    yield "float.tiff", tiff(floats, photometric="rgb", compression="zlib", predictor=True), RGB.tobytes(), 0
    for mode in ["F", "I"]:
        levels = Image.fromarray(GREY).convert(mode)
        yield by_pillow(f"levels-{mode.lower()}.tiff", saved(levels, "tiff", compression="tiff_deflate"))
    yield by_pillow("white-is-zero.tiff", tiff(GREY >> 4, bitspersample=4, photometric="miniswhite"))
    colours = RANDOM.integers(0, 65536, (3, 256), dtype="uint16")
    yield by_pillow("big-palette.tiff", tiff(GREY, colormap=colours, bigtiff=True))
    # Pillow's conversion is coarse near the edge of the gamut.
    muted = Image.fromarray(RGB // 2 + 64)
    lab = ImageCms.profileToProfile(muted, *map(ImageCms.createProfile, ["sRGB", "LAB"]), outputMode="LAB")
    yield by_pillow("lab.tiff", saved(lab, "tiff", compression="tiff_lzw", icc_profile=None), 2)
    yield by_pillow("jpeg-strips.tiff", converted(plain, "tiffcp -c jpeg -r 16"))
    for name, options in {"g3": "g3:1d", "g3-2d": "g3:2d:fill", "g4-reversed": "g4 -f lsb2msb"}.items():
        yield by_pillow(f"{name}.tiff", converted(bilevel, f"tiffcp -c {options}"))
    yield by_pillow("fax-rows.tiff", saved(PICTURE.convert("1"), "tiff", compression="tiff_ccitt"))

    ycbcr = {258: [8], 262: [6], 277: [3]}
    yield by_libtiff("subsampled.tiff", tiff_around(RANDOM.bytes(10 * 9 * 6), {**ycbcr, 530: [2, 2]}), 1)
    old = cjpeg("-optimize -sample 1x1")
    yield by_libtiff("old-jpeg.tiff", tiff_around(old, {**ycbcr, 259: [6], 513: [256], 530: [1, 1]}), 1)
    rows = b"\0" + RANDOM.bytes(5) + b"\x40\0\1\0\2" + RANDOM.bytes(2) + bytes([9, 64 + 4, 128 + 6])
    yield by_libtiff("next.tiff", tiff_around(rows * 6, {258: [2], 259: [32766], 262: [1]}))
    row = bytes([0xC5, 4, 0x5B, 0x8A, 0xCF, 0xC1, 0x66, 0xA7, 5, 0xC3])
    yield by_libtiff("thunder.tiff", tiff_around(row * HEIGHT, {258: [4], 259: [32809], 262: [1]}))
    log = {258: [16], 262: [32845], 277: [3], 339: [2]}
    runs = [bytes([126 + WIDTH, 62, WIDTH, *it, 126 + WIDTH, 90, WIDTH, *it // 4 + 150]) for it in GREY]
    yield by_libtiff("log-luv.tiff", tiff_around(b"".join(runs), {**log, 259: [34676]}), 1)
    yield by_libtiff("log-luv-24.tiff", tiff_around(RGB.tobytes(), {**log, 259: [34677]}), 1)


def bmp(bits: int, compression: int, extra: bytes, pixels: bytes, height: int = HEIGHT) -> bytes:
    info = struct.pack("<IiiHHI20x", 40, WIDTH, height, 1, bits, compression) + extra
    return b"BM" + struct.pack("<I4xI", 14 + len(info) + len(pixels), 14 + len(info)) + info + pixels


def bmps() -> Iterator[Coding]:
    yield by_pillow("1-bit.bmp", saved(PICTURE.convert("1"), "bmp"))
    masks = struct.pack("<3I", 0xF800, 0x7E0, 0x1F)
    yield by_pillow("565-top-down.bmp", bmp(16, 3, masks, RANDOM.bytes(40 * HEIGHT), -HEIGHT))
    rows = b"".join(b"\x0b\x5a\0\x08" + RANDOM.bytes(4) + b"\0\0" for _ in range(HEIGHT))
    yield by_pillow("runs.bmp", bmp(4, 2, RANDOM.bytes(64), rows + b"\0\1"))


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def others() -> Iterator[Coding]:
    exif = b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 274, 4, 1, 6, 0)
    turned = saved(PICTURE.transpose(Image.Transpose.ROTATE_90), "png")
    yield by_pillow("exif-after-pixels.png", turned[:-12] + png_chunk(b"eXIf", exif) + turned[-12:])
    text = b"Raw profile type exif\0\0" + zlib.compress(f"\nexif\n{len(exif)}\n{exif.hex()}\n".encode())
    yield by_pillow("exif-as-text.png", turned[:33] + png_chunk(b"zTXt", text) + turned[33:])
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    rows = b"".join(b"\0" + row.tobytes() for x, y, dx, dy in passes for row in RGB[y::dy, x::dx])
    header = png_chunk(b"IHDR", struct.pack(">II5B", WIDTH, HEIGHT, 8, 2, 0, 0, 1))
    yield by_pillow(
        "interlaced.png", turned[:8] + header + png_chunk(b"IDAT", zlib.compress(rows)) + turned[-12:]
    )
    for kind in ["gif", "webp"]:
        yield by_pillow(
            f"animated.{kind}", saved(PICTURE, kind, save_all=True, append_images=[PICTURE.rotate(90)])
        )
    yield by_pillow("lossy.webp", saved(PICTURE, "webp"))
    yield by_pillow("lossless.webp", saved(PICTURE, "webp", lossless=True))


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    pictures: dict[bytes, int] = {}
    with open(FOLDER / "index.txt", "w") as index:
        for name, file, pixels, levels in [*jpegs(), *tiffs(), *bmps(), *others()]:
            (FOLDER / name).write_bytes(file)
            print(name, pictures.setdefault(pixels, len(pictures)), levels, file=index)
    (FOLDER / "pixels.rgb").write_bytes(b"".join(pictures))


if __name__ == "__main__":
    main()
