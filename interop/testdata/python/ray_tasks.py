"""Two rounds of a sum between Ray tasks that meet in one folder. Usage: ray_tasks.py FOLDER"""

import json
import sys

import gaggle
import numpy as np
import ray


@ray.remote(num_cpus=1)
def task(rank, size, folder, scale):
    with gaggle.join(rank, size, gaggle.PrefixStore(str(size), gaggle.FileStore(folder)), algorithm="ring") as group:
        x = np.arange(6, dtype=np.float32).reshape(2, 3) * (rank + 1) * scale
        group.all_reduce(x)
        return x.ravel().tolist()


ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
print(json.dumps([ray.get([task.remote(rank, 2, sys.argv[1], scale) for rank in range(2)]) for scale in (1, 10)]))
