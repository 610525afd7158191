"""Checks each ONNX file that standard input lists, and runs it in ONNX Runtime.

A case names a model, and the safetensors files of its inputs and for its outputs. It may name a source too, of which
the model is a copy. Prints each case's error, or "", or "source" if ONNX Runtime can run neither.
"""
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file


def run(model: str, inputs: str) -> dict[str, np.ndarray] | str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model, options)
        outputs = session.run(None, load_file(inputs))
    except Exception as error:  # noqa: BLE001, since ONNX Runtime's have no common class
        return str(error)
    return {port.name: value for port, value in zip(session.get_outputs(), outputs, strict=True)}


def check(case: dict[str, str]) -> str:
    try:
        onnx.checker.check_model(Path(case["Model"]), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    outputs = run(case["Model"], case["Inputs"])
    if isinstance(outputs, str):
        return "source" if case["Source"] and isinstance(run(case["Source"], case["Inputs"]), str) else outputs
    save_file(outputs, case["Outputs"])
    return ""


print(json.dumps([check(case) for case in json.load(sys.stdin)]))
