"""Images a second that Pillow decodes on one thread, from files in memory.

Usage: decode_pillow.py FOLDER PASSES. The figure is of the median pass, after one that is not counted.
"""

import io
import json
import sys
from pathlib import Path

from PIL import Image
from timing import median_seconds


def main(folder: Path, passes: int) -> None:
    files = [path.read_bytes() for path in folder.iterdir()]

    def decode_all() -> None:
        for file in files:
            Image.open(io.BytesIO(file), formats=["JPEG"]).load()

    seconds = median_seconds(decode_all, repeats=passes, warm_up=1)
    print(json.dumps({"peer": "pillow", "case": "decode", "images_per_s": round(len(files) / seconds, 1)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), passes=int(sys.argv[2]))
