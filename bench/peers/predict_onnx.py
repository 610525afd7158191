"""The least that a Python program does to get one answer from ONNX Runtime.

Usage: predict_onnx.py THREADS MODEL.onnx INPUTS.npz OUTPUTS.npz
"""

import sys

import numpy as np
import onnxruntime


def main(threads: int, model: str, inputs: str, outputs: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    (output,) = session.run(None, dict(np.load(inputs)))
    np.savez(outputs, output=output)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4])
