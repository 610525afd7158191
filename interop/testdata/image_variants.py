"""Yields image files of kinds that Pillow reads, and mostly does not write, as pairs of a name and the bytes."""

import io
import itertools
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

Files = Iterator[tuple[str, bytes]]
random = np.random.default_rng(1)


def encode(pixels: np.ndarray, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def noise(*shape: int) -> np.ndarray:
    return random.integers(0, 256, shape, dtype=np.uint8)


def chunk(kind: bytes, data: bytes = b"") -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_start(depth: int, colour_type: int, interlace: int = 0) -> bytes:
    """The signature and header of a picture of 8×8."""
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, depth, colour_type, 0, 0, interlace))


def png_lines(lengths: list[int]) -> bytes:
    return b"".join(b"\0" + random.bytes(length) for length in lengths)


def exif(orientation: int, order: str = "<") -> bytes:
    magic = b"II*\0" if order == "<" else b"MM\0*"
    return b"Exif\0\0" + magic + struct.pack(f"{order}IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0)


def turned() -> Files:
    colour, grey = noise(70, 131, 3), noise(9, 5)
    for n, kind, order in itertools.product(range(10), ("jpeg", "png", "webp"), "<>"):
        yield f"orientation {n} {order}.{kind}", encode(colour if order == "<" else grey, kind, exif=exif(n, order))
    for n in range(1, 9):
        yield f"orientation {n}.tiff", encode(colour, "tiff", tiffinfo={274: n}, compression="tiff_lzw")
        big_endian = (grey.astype(np.uint16) * 257).astype(">u2")
        yield f"orientation {n} big-endian.tiff", encode(big_endian, "tiff", tiffinfo={274: n}, compression="packbits")
    for size in (6, 12, 20):
        yield f"EXIF cut at {size}.jpeg", encode(colour, "jpeg", exif=exif(6)[:size])

    attribute, element = b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>8</tiff:Orientation>"
    for kind in ("jpeg", "webp"):
        yield f"XMP.{kind}", encode(colour, kind, xmp=attribute)
        yield f"EXIF before XMP.{kind}", encode(colour, kind, xmp=element, exif=exif(1))
    yield "XMP.tiff", encode(colour, "tiff", tiffinfo={700: element}, compression="tiff_lzw")
    png, profile = encode(colour, "png"), b"\nexif\n  32\n" + exif(7).hex("\n", 8).encode()
    for name, extra in {
        "eXIf": chunk(b"eXIf", exif(6)[6:]),
        "XMP": chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + element),
        "compressed XMP": chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(attribute)),
        "profile": chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile)),
    }.items():
        yield f"{name} before the pixels.png", png[:33] + extra + png[33:]
        yield f"{name} after the pixels.png", png[:-12] + extra + png[-12:]


def loose() -> Files:
    adam7 = [3, 3, 6, 6, 6, 12, 12] + 4 * [12] + 4 * [24]
    for interlace, lengths in enumerate((8 * [24], adam7)):
        start, lines, end = png_start(8, 2, interlace), png_lines(lengths), chunk(b"IEND")
        pixels = chunk(b"IDAT", zlib.compress(lines))
        for name, rest in {
            "spare pixels": chunk(b"IDAT", zlib.compress(lines + bytes(99))) + end,
            "spare bytes": chunk(b"IDAT", zlib.compress(lines) + bytes(9)) + end,
            "spare chunk": pixels + chunk(b"tEXt", b"a\0b") + pixels + end,
            "no end": pixels,
            "half an end": pixels + end[:6],
            "no checksums": pixels[:-8],
            "wrong checksum": pixels[:-4] + bytes(4) + end,
            "turned and no end": pixels + chunk(b"eXIf", exif(6)[6:]),
        }.items():
            yield f"{name} {interlace}.png", start + rest


def transparent() -> Files:
    level, alpha = np.indices((256, 256), dtype=np.uint8)
    yield "every blend.png", encode(np.dstack([level, alpha]), "png")
    for depth in (1, 2, 4, 8):
        pixels = chunk(b"IDAT", zlib.compress(png_lines(8 * [depth]))) + chunk(b"IEND")
        palette = chunk(b"PLTE", random.bytes(3 << depth)) + chunk(b"tRNS", random.bytes(1 << depth - 1))
        yield f"palette of {depth} bits.png", png_start(depth, 3) + palette + pixels
        yield f"clear black of {depth} bits.png", png_start(depth, 0) + chunk(b"tRNS", bytes(2)) + pixels
    yield "clear colour.png", encode(noise(9, 9, 3) // 128, "png", transparency=(1, 0, 1))
    for name, compression in (("masks", 3), ("no masks", 0)):
        masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
        info = (struct.pack("<IiiHHI20x", 108, 8, 8, 1, 32, compression) + masks).ljust(108, b"\0")
        yield f"{name}.bmp", b"BM" + struct.pack("<III", 378, 0, 122) + info + random.bytes(256)


def netpbm() -> Files:
    yield "plain.pbm", b"P1\n# a comment\n5 2\n10010 # another\n0 1 1\n01"
    yield "binary.pbm", b"P4 11 3\n" + random.bytes(6)
    for (name, kind, channels), most in itertools.product((("pgm", 2, 1), ("ppm", 3, 3)), (1, 6, 255, 256, 1023, 65535)):
        values = random.integers(0, most + 1, 35 * channels)
        header = f"\n#\r\n7\t5 # 9 9\n{most}\n".encode()
        yield f"plain {most}.{name}", b"P%d" % kind + header + " ".join(map(str, values)).encode()
        yield f"binary {most}.{name}", b"P%d" % (kind + 3) + header + values.astype(">u2" if most > 255 else "u1").tobytes()


def sparse() -> Files:
    """Large pictures in few bytes, whose sizes are checked against their data."""
    pixels = np.full((2100, 2000, 4), 255, dtype=np.uint8)
    yield "blank.webp", encode(pixels, "webp", lossless=True, method=0)
    pixels[100:300, 50:350] = np.kron(noise(50, 75, 4), np.ones((4, 4, 1), dtype=np.uint8))
    pixels[900:1100, 900:1156, 1] = np.arange(256)
    yield "sparse lossless.webp", encode(pixels, "webp", lossless=True, method=2)
    yield "sparse lossy.webp", encode(pixels, "webp", method=1)
    for kind, options in (("png", {}), ("gif", {}), ("tiff", {"compression": "tiff_lzw"})):
        yield f"sparse.{kind}", encode(pixels[..., 1], kind, **options)


def variants() -> Files:
    return itertools.chain(turned(), loose(), transparent(), netpbm(), sparse())
