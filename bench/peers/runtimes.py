"""ONNX Runtime and OpenVINO, each set up for the least latency on one shape of input.

OpenVINO can report its use, so run whatever imports this through `offline`.
"""

from collections.abc import Callable

import numpy as np
import onnxruntime

Feed = dict[str, np.ndarray]


def with_onnx_runtime(model: str, feed: Feed, threads: int) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # With every size known, it folds the arithmetic on shapes.
    first = next(iter(feed.values()))
    options.add_free_dimension_override_by_name("batch", first.shape[0])
    options.add_free_dimension_override_by_name("tokens", first.shape[1])
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def with_openvino(model: str, feed: Feed, threads: int) -> Callable[[], object]:
    import openvino  # here, so that ONNX Runtime's process does without it

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or two virtual cores of one physical core would count as one
        "INFERENCE_PRECISION_HINT": "f32",  # or it would use bfloat16 wherever it can; int8 layers stay int8
    }
    compiled = core.compile_model(network, "CPU", settings)
    granted = compiled.get_property("INFERENCE_NUM_THREADS"), compiled.get_property("INFERENCE_PRECISION_HINT")
    if granted != (threads, openvino.Type.f32):
        raise RuntimeError(f"expected OpenVINO to use {threads} threads and float32, found {granted}")
    request = compiled.create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)


RUNTIMES = {"onnxruntime": with_onnx_runtime, "openvino": with_openvino}
