"""Quantises an ONNX file as a runtime's own tool does, for that runtime's best speed. Run it through `offline`.

Usage: quantize_zoo.py onnxruntime|openvino MODEL.onnx INPUTS.npz OUT

OUT is an ONNX file for ONNX Runtime, and OpenVINO's own XML for that. It appears whole or not at all.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from runtimes import Feed


class Rows(quantization.CalibrationDataReader):
    def __init__(self, rows: list[Feed]) -> None:
        self.rows = iter(rows)

    def get_next(self) -> Feed | None:
        return next(self.rows, None)


def operators(model: Path) -> set[str]:
    return {node.op_type for node in onnx.load(model).graph.node}


def for_onnx_runtime(model: Path, rows: list[Feed], out: Path) -> None:
    """In a model with layer norms, only the layers with weights are quantised."""
    prepared = out.with_name("prepared.onnx")
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        out,
        Rows(rows),
        op_types_to_quantize=["MatMul", "Gemm", "Conv"] if "LayerNormalization" in operators(model) else None,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        extra_options={"MatMulConstBOnly": True},
    )
    prepared.unlink()


def for_openvino(model: Path, rows: list[Feed], out: Path) -> None:
    """Corrections of the bias are left out: they take minutes, and do not change the speed."""
    import nncf
    import openvino

    quantized = nncf.quantize(
        openvino.Core().read_model(model),
        nncf.Dataset(rows),
        subset_size=len(rows),
        preset=nncf.QuantizationPreset.MIXED,  # no slower than PERFORMANCE, and faster on MobileNetV3
        model_type=nncf.ModelType.TRANSFORMER if "Softmax" in operators(model) else None,
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )
    openvino.save_model(quantized, out, compress_to_fp16=False)


def main(runtime: str, model: Path, inputs: Path, out: Path) -> None:
    feed = dict(np.load(inputs))
    count = len(next(iter(feed.values())))
    rows = [{name: array[i : i + 1] for name, array in feed.items()} for i in range(count)]
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        {"onnxruntime": for_onnx_runtime, "openvino": for_openvino}[runtime](model, rows, Path(folder, out.name))
        for file in sorted(Path(folder).iterdir()):  # OpenVINO's weights come before its XML
            file.rename(out.with_name(file.name))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
