"""Checks each ONNX file that standard input lists, and runs it in ONNX Runtime.

A case names a model, and the safetensors files of its inputs and for its outputs. Prints each one's error, or "".
"""

import json
import sys

import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file


def run(case: dict[str, str]) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        onnx.checker.check_model(case["Model"], full_check=True)
        session = onnxruntime.InferenceSession(case["Model"], options)
        outputs = session.run(None, load_file(case["Inputs"]))
    except Exception as error:  # ONNX Runtime's have no common class
        return str(error)
    save_file({port.name: value for port, value in zip(session.get_outputs(), outputs, strict=True)}, case["Outputs"])
    return ""


print(json.dumps([run(case) for case in json.load(sys.stdin)]))
