"""Write loose JPEG files: make_photos.py's views, baseline and progressive, and one photograph of 48 megapixels.

Usage: make_jpegs.py FOLDER. The large one is a mosaic of the photographs at their own size, so it has their detail.
"""

import itertools
import random
import sys
from pathlib import Path

from make_photos import load_photographs, random_view
from PIL import Image

VIEWS_OF_EACH = 10


def mosaic(photos: list[Image.Image]) -> Image.Image:
    """Returns a picture of 8000x6000."""
    picture = Image.new("RGB", (8000, 6000))
    corners = itertools.product(range(0, 8000, 1280), range(0, 6000, 1024))
    for corner, photo in zip(corners, itertools.cycle(photos)):
        picture.paste(photo, corner)
    return picture


def main(folder: Path) -> None:
    photos = load_photographs()
    for kind in ("baseline", "progressive"):
        (folder / kind).mkdir(parents=True)
        rng = random.Random(0)
        for i, photo in enumerate(photos * VIEWS_OF_EACH):
            (folder / kind / f"{i}.jpg").write_bytes(random_view(photo, rng, progressive=kind == "progressive"))
    mosaic(photos).save(folder / "large.jpg", quality=95)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
