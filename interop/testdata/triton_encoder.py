"""Sends the requests that encoder.py saved, all at once, with Triton's client. One more has an ID out of range."""

import json
import sys
from pathlib import Path

import numpy as np
from tritonclient import http
from tritonclient.utils import InferenceServerException

address, folder = sys.argv[1:]
client = http.InferenceServerClient(address, concurrency=24, network_timeout=120)
metadata = client.get_model_metadata("model")


def send(case, binary):
    inputs = [http.InferInput(i["name"], list(case[i["name"]].shape), i["datatype"]) for i in metadata["inputs"]]
    for tensor in inputs:
        tensor.set_data_from_numpy(case[tensor.name()], binary_data=binary)
    return client.async_infer("model", inputs, outputs=[http.InferRequestedOutput("last_hidden_state", binary)])


cases = [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]
bad = next(case for case in cases if case["input_ids"].shape == (1, 7))
bad = bad | {"input_ids": np.full((1, 7), 30522)}

half = len(cases) // 2
pending = [send(case, True) for case in cases[:half]]
refused = send(bad, True)
pending += [send(case, n % 4 > 0) for n, case in enumerate(cases[half:])]

errors = []
for case, request in zip(cases, pending, strict=True):
    got, want = request.get_result().as_numpy("last_hidden_state"), case["want"]
    assert got.shape == want.shape
    errors.append(float(np.abs(got - want).max() / np.abs(want).max()))
try:
    refused.get_result()
    refusal = ""
except InferenceServerException as error:
    refusal = str(error)
client.close()
print(json.dumps({"errors": errors, "refusal": refusal}))
