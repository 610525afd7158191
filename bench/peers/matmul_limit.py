"""The machine's limit for matrix products in float32: the best of NumPy's BLAS, ONNX Runtime and OpenVINO.

Usage: matmul_limit.py THREADS. Run it through `offline`.
"""

import json
import os
import sys
import tempfile

os.environ["OMP_NUM_THREADS"] = sys.argv[1]  # BLAS reads it as it loads

import numpy as np
import onnx
from runtimes import RUNTIMES
from timing import median_seconds_within

SIDE = 1536  # a multiple of the usual tiles, and large enough to hide the cost of a call
SECONDS = 0.4


def save_product(path: str, weight: np.ndarray) -> None:
    """Writes a model that multiplies by a constant, which a runtime can then pack once."""
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, weight.shape) for name in "xy")
    product = onnx.helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = onnx.helper.make_graph([product], "product", [x], [y], [onnx.numpy_helper.from_array(weight, "w")])
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 18)]), path)


def main(threads: int) -> None:
    x, weight, y = np.random.default_rng(0).standard_normal((3, SIDE, SIDE), np.float32)
    seconds = {}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
        save_product(model.name, weight)
        for name, start in RUNTIMES.items():
            seconds[name] = median_seconds_within(start(model.name, {"x": x}, threads), SECONDS)
    seconds["blas"] = median_seconds_within(lambda: np.matmul(x, weight, out=y), SECONDS)  # last: its threads spin on

    gflops = {name: round(2 * SIDE**3 / 1e9 / step, 1) for name, step in seconds.items()}
    print(json.dumps({**gflops, "gflops": max(gflops.values())}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
