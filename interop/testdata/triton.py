"""Drives the server named on standard input with Triton's HTTP client, and prints what the client makes of it."""

import base64
import json
import sys

import numpy as np
from tritonclient import http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

given = json.load(sys.stdin)
client = http.InferenceServerClient(given["addr"])
metadata = client.get_model_metadata("mnist")
(declared,) = metadata["inputs"]
names = [output["name"] for output in metadata["outputs"]]


def infer(array, binary_in=True, binary_out=None, model="mnist", compression=None):
    tensor = http.InferInput(declared["name"], list(array.shape), np_to_triton_dtype(array.dtype))
    tensor.set_data_from_numpy(array, binary_data=binary_in)
    outputs = None if binary_out is None else [http.InferRequestedOutput(name, binary_out) for name in names]
    both = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    reply = client.infer(model, [tensor], metadata["versions"][0], outputs, request_id="seven", **both)
    answer = {name: reply.as_numpy(name).tolist() for name in names}
    answer["labels"] = [label.decode() if isinstance(label, bytes) else label for label in answer["labels"]]
    return answer | {"id": reply.get_response()["id"], "version": reply.get_response()["model_version"]}


def classify(array, binary):
    """Builds its request from the model's configuration, as Triton's example for images does."""
    config = client.get_model_config("mnist", "1")
    (port,) = config["input"]
    assert config["max_batch_size"] >= len(array)
    tensor = http.InferInput(port["name"], [len(array), *port["dims"]], port["data_type"].removeprefix("TYPE_"))
    tensor.set_data_from_numpy(array)
    output = http.InferRequestedOutput(config["output"][0]["name"], binary, class_count=2)
    rows = client.infer("mnist", [tensor], outputs=[output]).as_numpy(output.name())
    return [[text.decode() if binary else text for text in row] for row in rows]


def refusal(array, model):
    try:
        infer(array, model=model)
    except InferenceServerException as error:
        return error.message()
    return ""


images = np.array(given["images"], np.float32).reshape(declared["shape"])
inputs = {
    "FP32 as JSON": (images, False),
    "FP32": (images, True),
    "FP64": (images.astype(np.float64), True),
    "BYTES as JSON": (np.array(given["files"], object), False),
    "BYTES": (np.array([base64.b64decode(file) for file in given["files"]], object), True),
}
models = [("mnist", ""), ("mnist", "1"), ("mnist", "2"), ("other", "")]
result = {
    "health": [client.is_server_live(), client.is_server_ready(), *(client.is_model_ready(*m) for m in models)],
    "extensions": client.get_server_metadata()["extensions"],
    "answers": {
        f"{how}, binary outputs {binary}": infer(*case, binary)
        for how, case in inputs.items()
        for binary in (None, False, True)
    }
    | {
        f"{how}, {compression}": infer(*inputs[how], compression=compression)
        for how in ("FP32 as JSON", "BYTES")
        for compression in ("gzip", "deflate")
    },
    "classes": [classify(images, binary) for binary in (False, True)],
    "half": infer(images.astype(np.float16)),
    "errors": [refusal(images.reshape(len(images), -1), "mnist"), refusal(images, "other")],
}
client.close()
print(json.dumps(result))
