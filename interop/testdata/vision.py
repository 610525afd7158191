"""Usage: vision.py JOB DIR. Writes image files to DIR, with what Pillow and torchvision make of each.

The job `fixtures` rewrites the small files of vision/testdata.
"""

import contextlib
import itertools
import json
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from image_variants import variants
from PIL import Image, ImageOps

job, folder = sys.argv[1], Path(sys.argv[2])
random = np.random.default_rng(0)


def noise(width, height, mode):
    image = Image.fromarray(random.integers(0, 256, (height, width, 4), dtype=np.uint8))
    return image.convert("RGB").quantize(200) if mode == "P" else image.convert(mode)


def over_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def as_pillow_reads(path):
    image = Image.open(path)
    with contextlib.suppress(struct.error, SyntaxError):  # damaged EXIF
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # convert would clip these 16 bits at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    over_white(image).save(folder / f"{path.name}.ppm")
    return str(path)


def deep_png(colour_type, samples):
    """Pillow reads colour of 16 bits, but does not write it."""
    header = struct.pack(">IIBBBBB", 9, 7, 16, colour_type, 0, 0, 0)
    lines = b"".join(b"\0" + random.bytes(9 * 2 * samples) for _ in range(7))
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)


def formats():
    lossless = {
        "png": ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"],
        "bmp": ["1", "L", "P", "RGB", "RGBA"],
        "gif": ["1", "L", "P"],
    }
    cases = [(kind, mode, {}) for kind, modes in lossless.items() for mode in modes]
    cases += [(kind, "P", {"transparency": 3}) for kind in ("png", "gif")]
    cases += [("png", "RGB", {"transparency": (1, 2, 3)}), ("gif", "P", {"interlace": False, "comment": "x" * 300})]
    cases += [(kind, "P", {"save_all": True, "append_images": [noise(9, 9, "P")]}) for kind in ("gif", "tiff")]
    for compression, photometric in itertools.product(("group3", "group4"), (0, 1)):
        cases += [("tiff", "1", {"compression": compression, "tiffinfo": {262: photometric}})]
    cases += [("tiff", "I;16B", {})]
    for mode in ("1", "L", "P", "RGB", "RGBA", "I;16"):
        cases += [("tiff", mode, {"compression": c}) for c in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")]
    for mode in ("RGB", "RGBA"):
        cases += [("webp", mode, options) for options in ({"lossless": True}, {"quality": 30}, {"quality": 95})]
    for progressive in (False, True):
        cases += [("jpeg", mode, {"progressive": progressive, "quality": 90}) for mode in ("L", "CMYK")]
        cases += [("jpeg", "RGB", {"progressive": progressive, "quality": 90, "subsampling": s}) for s in range(3)]
    cases += [("jpeg", "RGB", {"keep_rgb": True}), ("jpeg", "RGB", {"restart_marker_blocks": 2, "optimize": True})]

    for (kind, mode, options), (width, height) in itertools.product(cases, [(67, 45), (64, 32), (4, 3), (1, 1)]):
        if mode.startswith("I;16"):
            image = Image.frombytes(mode, (width, height), random.bytes(2 * width * height))
        else:
            image = noise(width, height, mode)
        words = [k if isinstance(v, list) else f"{k}={str(v)[:20]}" for k, v in options.items()]
        path = folder / " ".join([f"{mode} {width}x{height}", *words, f".{kind}"])
        image.save(path, kind, **options)
        yield as_pillow_reads(path)
    for mode, colour_type in {"RGB": 2, "LA": 4, "RGBA": 6}.items():
        path = folder / f"{mode} of 16 bits.png"
        path.write_bytes(deep_png(colour_type, len(mode)))
        yield as_pillow_reads(path)
    noise(9, 7, "RGB").save(folder / "a PNG.jpg", "png")
    yield as_pillow_reads(folder / "a PNG.jpg")
    for name, content in variants():
        (folder / name).write_bytes(content)
        yield as_pillow_reads(folder / name)


def fixtures():
    """Each is 16×8, with a black left half and a white right half."""
    image = Image.fromarray(np.tile(np.repeat(np.uint8([0, 255]), 8), (8, 1)))
    for name, mode, options in [
        ("baseline.jpeg", "RGB", {"optimize": True}),
        ("progressive.jpeg", "RGB", {"progressive": True}),
        ("cmyk.jpeg", "CMYK", {"optimize": True}),
        ("colour.png", "RGB", {}),
        ("lossy.webp", "RGB", {"quality": 100}),
        ("lossless.webp", "RGB", {"lossless": True}),
        ("extended.webp", "RGB", {"quality": 100, "xmp": b"x"}),
        ("colour.bmp", "RGB", {}),
        ("transparent.gif", "P", {"transparency": 255, "comment": "x"}),
        ("lzw.tiff", "RGB", {"compression": "tiff_lzw"}),
        ("fax.tiff", "1", {"compression": "group4"}),
    ]:
        image.convert(mode).save(folder / name, **options)
        yield name


def transforms(cases):
    from torchvision.transforms import functional
    from torchvision.transforms.v2 import functional as v2

    for i, case in enumerate(cases):
        p, (low, high) = case["Preprocess"], case["Box"].values()
        noise(case["Width"], case["Height"], case["Mode"]).save(folder / f"{i}.png")
        image = over_white(Image.open(folder / f"{i}.png")).convert("L" if len(p["mean"]) == 1 else "RGB")
        box = low["Y"], low["X"], high["Y"] - low["Y"], high["X"] - low["X"]
        method = Image.BICUBIC if p.get("bicubic") else Image.BILINEAR
        size = [p["resize"]] * 2 if p.get("squash") else p["resize"]
        centre = functional.center_crop(functional.resize(image, size, method), p["crop"])
        cropped = functional.resized_crop(image, *box, [p["crop"]] * 2, method)
        if p.get("transformers"):  # which resizes a tensor of bytes
            pixels, mode = v2.pil_to_tensor(image), functional.InterpolationMode("bicubic" if p.get("bicubic") else "bilinear")
            whole = v2.resize(pixels, size, mode)
            top, left = ((side - p["crop"]) // 2 for side in whole.shape[1:])
            centre = v2.to_pil_image(v2.crop(whole, top, left, p["crop"], p["crop"]))
            cropped = v2.to_pil_image(v2.resized_crop(pixels, *box, [p["crop"]] * 2, mode))
        for name, x in {"centre": centre, "box": cropped, "flipped": functional.hflip(cropped)}.items():
            functional.normalize(functional.to_tensor(x), p["mean"], p["std"]).numpy().tofile(folder / f"{i}.{name}")
        functional.resized_crop(image, *box, [p["crop"], p["resize"]]).convert("RGB").save(folder / f"{i}.ppm")
        yield i


def boxes(cases):
    import torch
    from torchvision.transforms import RandomResizedCrop

    torch.manual_seed(0)
    for case in cases:
        image, crop = torch.empty(1, case["Height"], case["Width"]), case["Crop"]
        ranges = {name.lower(): pair for name, pair in crop.items() if any(pair)}
        t = RandomResizedCrop(1, **ranges)
        yield [t.get_params(image, t.scale, t.ratio) for _ in range(case["Draws"])]


if job in ("formats", "fixtures"):
    results = formats() if job == "formats" else fixtures()
else:
    results = {"transforms": transforms, "boxes": boxes}[job](json.load(sys.stdin))
print(json.dumps(list(results)))
