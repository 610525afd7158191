"""One model's speed under one runtime. Run it through `offline`.

Usage: infer_zoo.py onnxruntime|openvino THREADS SECONDS MODEL INPUTS.npz
"""

import json
import sys

import numpy as np
from allocator import require_jemalloc
from runtimes import RUNTIMES
from timing import median_seconds_within


def main(runtime: str, threads: int, seconds: float, model: str, inputs: str) -> None:
    if runtime != "openvino":  # which crashes on it
        require_jemalloc()
    feed = dict(np.load(inputs))
    rows = len(next(iter(feed.values())))
    step = median_seconds_within(RUNTIMES[runtime](model, feed, threads), seconds)
    print(json.dumps({"peer": runtime, "images_per_s": rows / step}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4], sys.argv[5])
