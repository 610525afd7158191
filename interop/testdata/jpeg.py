"""Writes JPEG files of every kind, and pillow.json with the checksums of Pillow's pixels at each scale.

Usage: jpeg.py matrix DIR [PHOTO...]
   or: jpeg.py fixtures vision/internal/jpeg/testdata
"""

import io
import itertools
import json
import random
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

Files = Iterator[tuple[str, bytes]]

DHT, SOF0, SOS, APP0, APP14 = b"\xff\xc4", b"\xff\xc0", b"\xff\xda", b"\xff\xe0", b"\xff\xee"

SAMPLINGS = [
    *["1x1", "2x1", "1x2", "2x2", "4x1", "1x4", "4x2", "2x4", "3x1", "1x3", "3x2"],
    *["2x2,2x1,1x2", "2x2,1x1,2x2", "1x1,2x2,2x2", "1x2,2x1,1x1", "4x1,2x1,1x1", "1x4,1x2,1x2", "2x1,2x1,2x1"],
]

# Scripts for cjpeg. A scan is its components, and then its band and the bits that were and are left out.
SCANS = {
    "baseline": "",
    "separate": "0; 1; 2;",
    "paired": "1 2; 0;",
    "progressive": "0 1 2: 0 0 0 1; 0: 1 5 0 2; 2: 1 63 0 1; 1: 1 63 0 1; 0: 6 63 0 2; 0: 1 63 2 1;"
    "0 1 2: 0 0 1 0; 2: 1 63 1 0; 1: 1 63 1 0; 0: 1 63 1 0;",
    "bands": "0: 0 0 0 0; 1 2: 0 0 0 2; 0: 1 1 0 1; 0: 2 62 0 1; 0: 63 63 0 0; 1: 1 63 0 0; 2: 1 63 0 0;"
    "0: 1 9 1 0; 0: 10 62 1 0; 1 2: 0 0 2 1; 1: 0 0 1 0; 2: 0 0 1 0;",
    "only_dc": "0 1 2: 0 0 0 1;",
    "unfinished": "0: 0 0 0 0; 1 2: 0 0 0 0; 0: 1 4 0 3; 1: 1 63 0 1;",
}

rng = random.Random(1)


def picture(width: int, height: int) -> Image.Image:
    """Has soft colours, a patch of noise, and a flat patch."""
    pixels = np.array(Image.frombytes("RGB", (5, 4), rng.randbytes(60)).resize((width, height)))
    noise = pixels[height // 3 :, width // 2 :]
    noise[:] = np.frombuffer(rng.randbytes(noise.size), np.uint8).reshape(noise.shape)
    pixels[: height // 2, : width // 3] = (255, 0, 40)
    return Image.fromarray(pixels)


def save(image: Image.Image, kind: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def cjpeg(image: Image.Image, options: str, scans: str = "baseline") -> bytes:
    with tempfile.NamedTemporaryFile("w") as script:
        print(SCANS[scans], file=script, flush=True)
        command = [Path(sys.executable).with_name("cjpeg"), *options.split()]
        command += ["-scans", script.name] if SCANS[scans] else []
        return subprocess.run(command, input=save(image, "PPM"), capture_output=True, check=True).stdout


def without(file: bytes, marker: bytes) -> bytes:
    while 0 <= (at := file.find(marker)) < file.index(SOS):
        file = file[:at] + file[at + 2 + int.from_bytes(file[at + 2 : at + 4]) :]
    return file


def with_transform(file: bytes, transform: int) -> bytes:
    return file[:2] + APP14 + b"\0\x0eAdobe\0\x64\0\0\0\0" + bytes([transform]) + without(file, APP14)[2:]


def fixtures() -> Files:
    image = picture(37, 35)
    for scans in SCANS:
        yield scans, cjpeg(image, "-optimize -quality 60", scans)
    yield "restarts", cjpeg(image, "-sample 2x1 -restart 2B")
    yield "progressive_restarts", cjpeg(image, "-restart 1", "progressive")
    yield "unequal", cjpeg(image, "-optimize -sample 2x2,2x1,1x2")
    yield "thirds", cjpeg(image, "-optimize -sample 3x1")
    yield "small_luma", cjpeg(image, "-optimize -quality 40 -sample 1x1,2x2,2x2")
    yield "wide_tables", cjpeg(image, "-optimize -quality 4")
    yield "grey", cjpeg(image, "-grayscale -sample 2x2 -quality 100")

    image = picture(19, 11)
    plain, rgb, cmyk = save(image), save(image, keep_rgb=True, optimize=True), save(image.convert("CMYK"))
    yield "no_tables", without(plain, DHT)
    yield "junk", plain.replace(SOF0, b"junk\xff\x00\xff\xff" + SOF0)[:-1] + b"\xff\xff\xd9" + plain[:40]
    yield "rgb", rgb
    yield "rgb_by_ids", without(rgb, APP14)
    yield "ycbcr_by_ids", without(plain, APP0)
    yield "ycbcr_by_adobe", with_transform(rgb, 1)
    yield "ycbcr_by_jfif", with_transform(plain, 0)
    yield "cmyk_unmarked", without(cmyk, APP14)
    inks = Image.merge("CMYK", [*image.split(), picture(19, 11).convert("L")])
    yield "cmyk", save(inks, progressive=True)
    yield "ycck", with_transform(save(inks, optimize=True, subsampling=2), 2)


def matrix(photos: list[str]) -> Files:
    yield from fixtures()
    sides = [*range(1, 41), 47, 48, 49, 63, 64, 65, 97, 131]
    for i, (sampling, scans, _) in enumerate(itertools.product(SAMPLINGS, SCANS, range(4))):
        width, height = sides[i % len(sides)], rng.choice(sides)
        quality, restart = rng.choice([3, 25, 75, 90, 100]), rng.choice(["0", "0", "1", "1B", "3B", "7B"])
        options = f"-sample {sampling} -quality {quality} -restart {restart} {rng.choice(['', '-optimize'])}"
        yield f"{width}x{height} {scans} {options}", cjpeg(picture(width, height), options, scans)
    for scans, quality in itertools.product(SCANS, [30, 100]):
        yield f"large {scans} {quality}", cjpeg(picture(501, 333), f"-quality {quality}", scans)
    for path in map(Path, photos):
        yield path.stem, path.read_bytes()


def checksum(file: bytes, scale: int) -> int:
    image = Image.open(io.BytesIO(file))
    # This is what draft does, but it cannot be asked for a scale that exceeds a side.
    image._size = (-(-image.width // scale), -(-image.height // scale))
    image.tile = [image.tile[0]._replace(extents=(0, 0, *image.size))]
    image.decoderconfig = (scale, 0)
    return zlib.crc32(image.convert("L" if image.mode == "L" else "RGB").tobytes())


def main(mode: str, folder: str, *photos: str) -> None:
    lines = []
    for name, file in fixtures() if mode == "fixtures" else matrix(list(photos)):
        Path(folder, name + ".jpeg").write_bytes(file)
        lines.append(f'"{name}.jpeg": {json.dumps([checksum(file, scale) for scale in (1, 2, 4, 8)])}')
    Path(folder, "pillow.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


main(*sys.argv[1:])
