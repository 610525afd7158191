"""Writes the inputs and outputs of the onnx package's node tests as safetensors, and prints where each model is.

Usage: onnx_nodes.py FOLDER. A test whose data that format cannot hold, such as text or sequences, gets none.
"""
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file, save_file

TYPES = {*range(1, 14), onnx.TensorProto.BFLOAT16} - {onnx.TensorProto.STRING}


def saturated(y: np.ndarray, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """Mends a QLinearMatMul's result that wraps around. The standard says to saturate, and ONNX Runtime does."""
    v = {name: array.astype(np.float64) for name, array in inputs.items()}
    product = (v["a"] - v["a_zero_point"]) @ (v["b"] - v["b_zero_point"]) * v["a_scale"] * v["b_scale"]
    return np.where(product / v["y_scale"] + v["y_zero_point"] < -128, np.int8(-128), y)


models = {}
for case in sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
    models[case.name] = str(case / "model.onnx")
    graph = onnx.load(case / "model.onnx").graph
    if all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output]):
        for kind, ports in (("input", graph.input), ("output", graph.output)):
            files = {port.name: case / f"test_data_set_0/{kind}_{i}.pb" for i, port in enumerate(ports)}
            arrays = {name: onnx.numpy_helper.to_array(onnx.load_tensor(file)) for name, file in files.items()}
            if kind == "output" and case.match("test_qlinearmatmul_?D_int8_*"):
                arrays["y"] = saturated(arrays["y"], load_file(Path(sys.argv[1]) / f"{case.name}.inputs"))
            save_file(arrays, Path(sys.argv[1]) / f"{case.name}.{kind}s")
print(json.dumps(models))
