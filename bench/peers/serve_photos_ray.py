"""Serve an ONNX classifier of photographs under Ray Serve, on http://127.0.0.1:8000, until it is interrupted.

/threads is one replica with two threads, which suits a lone client. /replicas is two with one each, which suits many.
Usage: offline python serve_photos_ray.py MODEL
"""

import asyncio
import contextlib
import io
import sys
import time

import numpy as np
import onnxruntime
import ray
from PIL import Image
from ray import serve
from starlette.requests import Request

RESIZE, CROP = 256, 224
STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
SCALE, SHIFT = 1 / (255 * STD), -MEAN / STD

Answer = dict[str, list[float]]


def preprocess(file: bytes, out: np.ndarray) -> None:
    """Does ImageNet's preprocessing, and scales only the part that the crop keeps."""
    image = Image.open(io.BytesIO(file))
    side = min(image.size) * CROP / RESIZE
    left, top = (image.width - side) / 2, (image.height - side) / 2
    crop = image.resize((CROP, CROP), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    np.multiply(np.asarray(crop.convert("RGB")).transpose(2, 0, 1).copy(), SCALE, out=out)
    out += SHIFT


class Classifier:
    """Takes all the requests that are waiting as one batch, and never waits for more."""

    def __init__(self, model: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Its threads spin within a run, and leave the cores to Ray and Pillow between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def classify(self, files: list[bytes]) -> list[Answer]:
        images = np.empty((len(files), 3, CROP, CROP), np.float32)
        for file, image in zip(files, images, strict=True):
            preprocess(file, image)
        (scores,) = self.session.run(None, {"images": images})
        probabilities = 1 / np.exp(scores - scores.max(1, keepdims=True)).sum(1)
        best = zip(scores.argmax(1).tolist(), probabilities.tolist(), strict=True)
        return [{"result": [index], "probabilities": [probability]} for index, probability in best]

    @serve.batch(max_batch_size=4, batch_wait_timeout_s=0)
    async def classify_together(self, files: list[bytes]) -> list[Answer]:
        return await asyncio.to_thread(self.classify, files)  # so that the next batch gathers meanwhile

    async def __call__(self, request: Request) -> Answer:
        return await self.classify_together(await request.body())


def main(model: str) -> None:
    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    for name, replicas, threads in ("threads", 1, 2), ("replicas", 2, 1):
        deployment = serve.deployment(
            num_replicas=replicas,
            max_ongoing_requests=16,
            ray_actor_options={"num_cpus": 0},  # only one route is loaded at a time, so they share the cores
            logging_config={"enable_access_log": False},
        )
        serve.run(deployment(Classifier).bind(model, threads), name=name, route_prefix=f"/{name}")
    print("ready", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        time.sleep(900)


if __name__ == "__main__":
    main(sys.argv[1])
