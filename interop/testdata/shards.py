"""Writes and reads shards with webdataset and tarfile, and arrays with NumPy, as the request on standard input says."""

import base64
import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import webdataset as wds


def write(request):
    """Archives a tree in each of tarfile's formats, and writes shards of decoded values."""
    tree, out = Path(request["Tree"]), Path(request["Out"])
    for name, mode, form in [("pax.tar", "w", tarfile.PAX_FORMAT), ("gnu.tgz", "w:gz", tarfile.GNU_FORMAT)]:
        with tarfile.open(out / f"tarfile-{name}", mode, format=form, pax_headers={"comment": "for all"}) as tar:
            tar.add(tree, ".")
    for name in ["webdataset.tar", "webdataset.tar.gz"]:
        with wds.TarWriter(str(out / name)) as sink:
            for i in range(5):
                image, array = np.full((2, 3, 3), i, np.uint8), np.arange(i + 1)
                sink.write({"__key__": f"a/{i}", "png": image, "cls": i, "json": [i], "txt.gz": "é", "npy": array})


def read(request):
    """Returns the samples of each shard."""

    def fields(sample):
        found = [(name, data) for name, data in sample.items() if not name.startswith("__")]
        return [{"Name": name, "Data": base64.b64encode(data).decode()} for name, data in found]

    def samples(url):
        return [{"Key": s["__key__"], "Fields": fields(s)} for s in wds.WebDataset(url, shardshuffle=False)]

    return [samples(url) for url in request["Shards"]]


def arrays():
    for code in ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]:
        for shape in [(), (0, 2), (5,), (2, 3, 4)]:
            for order, layout in ["<C", ">F"]:
                yield (np.arange(np.prod(shape, dtype=int)) * 5 % 7).reshape(shape).astype(order + code, order=layout)


def save(request):
    """Writes arrays of every type and layout."""
    for i, array in enumerate(arrays()):
        with open(f"{request['Out']}/{i}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version=(i % 3 + 1, 0))


def compare(request):
    """Returns the numbers of the copies that differ from what save wrote."""

    def same(copy, array):
        return copy.dtype.name == array.dtype.name and np.array_equal(copy, array)

    return [i for i, array in enumerate(arrays()) if not same(np.load(f"{request['Out']}/{i}.npy.copy"), array)]


print(json.dumps({"write": write, "read": read, "save": save, "compare": compare}[sys.argv[1]](json.load(sys.stdin))))
