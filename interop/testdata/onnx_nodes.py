"""Writes the inputs and outputs of the onnx package's node tests as safetensors, and prints where each model is.

Usage: onnx_nodes.py FOLDER. A test whose data that format cannot hold, such as text or sequences, gets none.
"""
import json
import sys
from pathlib import Path

import onnx
from safetensors.numpy import save_file

TYPES = {*range(1, 14), onnx.TensorProto.BFLOAT16} - {onnx.TensorProto.STRING}

models = {}
for case in sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
    models[case.name] = str(case / "model.onnx")
    graph = onnx.load(case / "model.onnx").graph
    if all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output]):
        for kind, ports in (("input", graph.input), ("output", graph.output)):
            files = {port.name: case / f"test_data_set_0/{kind}_{i}.pb" for i, port in enumerate(ports)}
            arrays = {name: onnx.numpy_helper.to_array(onnx.load_tensor(file)) for name, file in files.items()}
            save_file(arrays, Path(sys.argv[1]) / f"{case.name}.{kind}s")
print(json.dumps(models))
