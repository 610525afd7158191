"""Drives the server named on standard input with KServe's REST client, and prints what the client makes of it."""

import asyncio
import base64
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

given = json.load(sys.stdin)
url = "http://" + given["addr"]
client = InferenceRESTClient(RESTConfig(protocol="v2"))


async def infer(array, datatype, binary_in, binary_out, model="mnist"):
    tensor = InferInput("images", list(array.shape), datatype)
    tensor.set_data_from_numpy(array, binary_data=binary_in)
    request = InferRequest(model, [tensor], request_id="seven", parameters={"binary_data_output": binary_out})
    reply = await client.infer(url, request, model_name=model)
    answer = {output.name: output.as_numpy().tolist() for output in reply.outputs}
    answer["labels"] = [label.decode() if isinstance(label, bytes) else label for label in answer["labels"]]
    return answer | {"id": reply.id}


async def main():
    images = np.array(given["images"], np.float32).reshape(-1, 1, 28, 28)
    inputs = {
        "FP32 as JSON": (images, "FP32", False),
        "FP32": (images, "FP32", True),
        "BYTES as JSON": (np.array(given["files"], object), "BYTES", False),
        "BYTES": (np.array([base64.b64decode(file) for file in given["files"]], object), "BYTES", True),
    }
    result = {"health": [await client.is_server_live(url), await client.is_server_ready(url)]}
    result["health"] += [await client.is_model_ready(url, model) for model in ("mnist", "other")]
    result["answers"] = {
        f"{how}, binary outputs {binary}": await infer(*case, binary)
        for how, case in inputs.items()
        for binary in (False, True)
    }
    try:
        await infer(images, "FP32", True, True, "other")
    except httpx.HTTPStatusError as error:
        result["refusal"] = str(error)
    await client.close()
    print(json.dumps(result))


asyncio.run(main())
