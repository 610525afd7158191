"""Quantises small networks in each of ONNX Runtime's forms, or checks that files give its answers.

Usage: onnx_quantized.py make|run FOLDER

make writes NAME.onnx, NAME.inputs, NAME.outputs and the float network's NAME.float, and prints the names.
run writes NAME.exported, the outputs of NAME.exported.onnx, and prints how many integer products each file runs as.
"""
import json
import logging
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization as q
from safetensors.numpy import load_file, save_file

Feed = dict[str, np.ndarray]

# Every input but the first stands for random weights. Activations and layer norm are spelled out, as in opset 13.
NETWORKS = {
    "images": """
        (float[batch, 3, 18, 18] x, float[16, 3, 3, 3] w1, float[16] b1, float[16, 16, 3, 3] w2, float[16] b2,
         float[16, 1, 3, 3] w3, float[16] b3, float[4, 16, 1, 1] w4, float[16, 4, 1, 1] w5, float[12, 8, 1, 1] w6,
         float[40, 252] w7, float[40] b7) => (float[batch, 40] y) <float zero = {0}, float six = {6}> {
            c1 = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
            r1 = Relu(c1)
            p1 = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (r1)
            c2 = Conv <pads = [1, 1, 1, 1]> (p1, w2, b2)
            s2 = Add(c2, p1)
            r2 = Clip(s2, zero, six)
            c3 = Conv <pads = [1, 1, 1, 1], group = 16> (r2, w3, b3)
            g3 = HardSigmoid <alpha = 0.16666667> (c3)
            h3 = Mul(c3, g3)
            mean = GlobalAveragePool(h3)
            c4 = Conv(mean, w4)
            r4 = LeakyRelu(c4)
            c5 = Conv(r4, w5)
            gate = Sigmoid(c5)
            gated = Mul(h3, gate)
            c6 = Conv <group = 2> (gated, w6)
            both = Concat <axis = 1> (c6, gated)
            p6 = AveragePool <kernel_shape = [3, 3], strides = [2, 2]> (both)
            flat = Flatten(p6)
            y = Gemm <transB = 1> (flat, w7, b7)
        }""",
    "text": """
        (int64[batch, 12] x, float[50, 32] table, float[32] gain, float[32] shift, float[32, 32] wq, float[32] bq,
         float[32, 32] wk, float[32, 32] wv, float[32, 32] wo, float[32, 72] up, float[72] bias, float[72, 32] down)
        => (float[batch, 12, 32] y) <
            float one = {1}, float two = {2}, float half = {0.5}, float root = {1.4142135}, float eps = {1e-5},
            int64[4] heads = {0, 0, 4, 8}, int64[3] whole = {0, 0, 32}
        > {
            e = Gather(table, x)
            mean = ReduceMean <axes = [-1]> (e)
            centred = Sub(e, mean)
            square = Pow(centred, two)
            variance = ReduceMean <axes = [-1]> (square)
            safe = Add(variance, eps)
            deviation = Sqrt(safe)
            unit = Div(centred, deviation)
            scaled = Mul(unit, gain)
            n = Add(scaled, shift)
            q0 = MatMul(n, wq)
            q1 = Add(q0, bq)
            q2 = Reshape(q1, heads)
            q3 = Transpose <perm = [0, 2, 1, 3]> (q2)
            k1 = MatMul(n, wk)
            k2 = Reshape(k1, heads)
            k3 = Transpose <perm = [0, 2, 3, 1]> (k2)
            v1 = MatMul(n, wv)
            v2 = Reshape(v1, heads)
            v3 = Transpose <perm = [0, 2, 1, 3]> (v2)
            dots = MatMul(q3, k3)
            scores = Mul(dots, half)
            weights = Softmax <axis = -1> (scores)
            a1 = MatMul(weights, v3)
            a2 = Transpose <perm = [0, 2, 1, 3]> (a1)
            a3 = Reshape(a2, whole)
            a4 = MatMul(a3, wo)
            stream = Add(a4, e)
            m1 = MatMul(stream, up)
            m2 = Add(m1, bias)
            m3 = Div(m2, root)
            m4 = Erf(m3)
            m5 = Add(m4, one)
            m6 = Mul(m2, m5)
            m7 = Mul(m6, half)
            m8 = MatMul(m7, down)
            y = Add(m8, stream)
        }""",
}

UINT8, INT8 = q.QuantType.QUInt8, q.QuantType.QInt8
STATIC: dict[str, dict[str, object]] = {
    "uint8": {"activation_type": UINT8, "per_channel": True},
    "int8": {"activation_type": INT8},
    "asymmetric": {"activation_type": UINT8, "weight_type": UINT8, "per_channel": True},
    "products": {"op_types_to_quantize": ["Conv", "Gemm", "MatMul"], "extra_options": {"MatMulConstBOnly": True}},
    "trained": {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True, "ActivationSymmetric": True}},
    "operators": {"activation_type": UINT8, "per_channel": True, "quant_format": q.QuantFormat.QOperator},
}


class Batches(q.CalibrationDataReader):
    def __init__(self, *feeds: Feed) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def network(text: str, rng: np.random.Generator) -> onnx.ModelProto:
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 13]> network ' + text)
    for port in model.graph.input[1:]:
        shape = [d.dim_value for d in port.type.tensor_type.shape.dim]
        weight = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) or 1)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype(np.float32), port.name))
    del model.graph.input[1:]
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def quiet() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return options


def answer(path: Path, feed: Feed) -> Feed:
    """Runs a file as it is written. Fused operators round in their own ways, which differ from one to the next."""
    options = quiet()
    if any(node.op_type.startswith(("QLinear", "MatMulInteger")) for node in onnx.load(path).graph.node):
        options.add_session_config_entry("session.x64quantprecision", "1")  # or else their sums saturate on AVX2
    else:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return {"y": onnxruntime.InferenceSession(path, options).run(None, feed)[0]}


def make(folder: Path) -> list[str]:
    rng, names = np.random.default_rng(0), []
    for name, text in NETWORKS.items():
        source = folder / "float.onnx"
        onnx.save(network(text, rng), source)
        is_text = name == "text"
        feed = {"x": rng.integers(50, size=(9, 12)) if is_text else rng.standard_normal((9, 3, 18, 18), np.float32)}
        for form in [*STATIC, "dynamic"]:
            path = folder / f"{name}-{form}.onnx"
            if form == "dynamic":
                q.quantize_dynamic(source, path, weight_type=INT8 if is_text else UINT8, per_channel=is_text)
            else:
                q.quantize_static(source, path, Batches(feed), **STATIC[form])
            save_file(feed, path.with_suffix(".inputs"))
            save_file(answer(path, feed), path.with_suffix(".outputs"))
            save_file(answer(source, feed), path.with_suffix(".float"))
            names.append(path.stem)
    return names


def run(folder: Path) -> dict[str, int]:
    products, optimised = {}, folder / "optimised.onnx"
    for path in folder.glob("*.exported.onnx"):
        stem = path.with_suffix("")
        feed, options = load_file(stem.with_suffix(".inputs")), quiet()
        save_file(answer(path, feed), stem)
        options.optimized_model_filepath = str(optimised)
        onnxruntime.InferenceSession(path, options).run(None, feed)
        integer = ("QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat")
        products[stem.stem] = sum(node.op_type in integer for node in onnx.load(optimised).graph.node)
    return products


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(json.dumps(make(Path(sys.argv[2])) if sys.argv[1] == "make" else run(Path(sys.argv[2]))))
