"""Writes random crops of the nature photographs in Debian's mate-backgrounds, as a published model prepares them.

Usage: make_crops.py REPOSITORY CALIBRATION.npz COUNT CROPS.npz COUNT

The crops for calibration are of only every other photograph.
"""

import random
import sys
from pathlib import Path

import numpy as np
import transformers
from PIL import Image

PHOTOGRAPHS = Path("/usr/share/backgrounds/mate/nature")


def random_crop(photo: Image.Image, rng: random.Random) -> Image.Image:
    side = rng.randint(photo.height // 2, photo.height)
    left, top = rng.randint(0, photo.width - side), rng.randint(0, photo.height - side)
    return photo.resize((256, 256), box=(left, top, left + side, top + side), reducing_gap=2)


def main(repository: str, calibration: str, calibration_count: str, crops: str, crop_count: str) -> None:
    processor = transformers.AutoImageProcessor.from_pretrained(repository)
    photos = [Image.open(path).convert("RGB") for path in sorted(PHOTOGRAPHS.glob("*.jpg"))]
    rng = random.Random(0)
    for out, sources, count in (calibration, photos[::2], calibration_count), (crops, photos, crop_count):
        views = [random_crop(sources[i % len(sources)], rng) for i in range(int(count))]
        np.savez(out, input=processor(views, return_tensors="pt").pixel_values.numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
