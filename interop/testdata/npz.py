"""Has NumPy write archives for gaggle predict, and read its answers. Usage: npz.py GAGGLE FOLDER"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, save

gaggle, folder = sys.argv[1], Path(sys.argv[2])
model, inputs, outputs = folder / "model.onnx", folder / "in.npz", folder / "out.npz"
random = np.random.default_rng(0)
port = helper.make_tensor_value_info
nodes = [
    helper.make_node("Gather", ["table", "ids"], ["rows"]),
    helper.make_node("Mul", ["rows", "x"], ["a/product:0"]),
    helper.make_node("Less", ["rows", "x"], ["größer"]),
    helper.make_node("ReduceMax", ["ids"], ["most"], keepdims=0),
]
graph = helper.make_graph(
    nodes,
    "test",
    [port("ids", TensorProto.INT64, ["n"]), port("x", TensorProto.FLOAT, ["n", 3])],
    [
        port("a/product:0", TensorProto.FLOAT, ["n", 3]),
        port("größer", TensorProto.BOOL, ["n", 3]),
        port("most", TensorProto.INT64, []),
    ],
    [numpy_helper.from_array(random.standard_normal((9, 3), np.float32), "table")],
)
save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), model)

ids, x = random.integers(9, size=5), random.standard_normal((5, 3))
session = onnxruntime.InferenceSession(model)
want = dict(zip([o.name for o in graph.output], session.run(None, {"ids": ids, "x": x.astype(np.float32)})))
for write, given in [
    (np.savez, {"ids": ids, "x": x.astype(np.float32)}),
    (np.savez_compressed, {"ids": ids.astype(">i4"), "x": np.asfortranarray(x)}),
]:
    write(inputs, **given)
    subprocess.run([gaggle, "predict", model, "--inputs", inputs, "--outputs", outputs], check=True)
    with np.load(outputs) as got:
        assert sorted(got) == sorted(want), list(got)
        for name, array in want.items():
            np.testing.assert_array_equal(got[name], array, strict=True)
    outputs.unlink()
