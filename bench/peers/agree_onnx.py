"""Quantises a classifier with ONNX Runtime's tool, and writes the scores that ONNX Runtime then gives.

Usage: agree_onnx.py MODEL.onnx CALIBRATION.npz INPUTS.npz OUTPUTS.npz

It is set up for accuracy: only products are quantised, weights have 8 bits and a scale for each channel, and sums do
not saturate on AVX2.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization
from quantize_zoo import Rows


def rows(path: str) -> list[dict[str, np.ndarray]]:
    return [{"input": row[None]} for row in np.load(path)["input"]]


def main(model: str, calibration: str, inputs: str, outputs: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepared, quantized = Path(folder, "prepared.onnx"), Path(folder, "quantized.onnx")
        quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            quantized,
            Rows(rows(calibration)),
            op_types_to_quantize=["MatMul", "Gemm", "Conv"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"MatMulConstBOnly": True},
        )
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(quantized, options, providers=["CPUExecutionProvider"])
    np.savez(outputs, output=np.concatenate([session.run(None, row)[0] for row in rows(inputs)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
