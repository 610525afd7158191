"""Usage: hdf5.py LIBVER DIR writes HDF5 files to DIR, and prints what h5py reads back from each.

hdf5.py fixtures ROOT rewrites the small files that the Go-only tests of the repository at ROOT read.
"""

import base64
import itertools
import json
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np

random = np.random.default_rng(0)
GZIP = {"compression": "gzip"}
ALL_FILTERS = {"compression": "gzip", "shuffle": True, "fletcher32": True}


def noise(shape, dtype="<i4"):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    return np.frombuffer(random.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def compact():
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_layout(h5py.h5d.COMPACT)
    return settings


def allocated_early():
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return settings


def types(f):
    for code in ["?", "i1", "u1"] + [order + kind + size for order in "<>" for kind in "iuf" for size in "248"]:
        x = noise((11, 5), code)
        f[f"{code} contiguous"], f[f"{code} scalar"] = x, x[0, :1].reshape(())
        f.create_dataset(f"{code} compact", data=x, dcpl=compact())
        f.create_dataset(f"{code} filtered", data=x, chunks=(4, 3), **ALL_FILTERS)
        f.create_dataset(f"{code} unwritten", (7, 3), code, fillvalue=1)
        f.create_dataset(f"{code} partly written", (11, 5), code, chunks=(4, 3), fillvalue=1)[5:7, :2] = x[:2, :2]
    f["named type"] = np.dtype(">i2")
    f.create_dataset("of a named type", data=noise((4,), ">i2"), dtype=f["named type"])
    f.create_dataset("enumeration", data=[0, 7], dtype=h5py.enum_dtype({"off": 0, "on": 7}, "i1"))


def groups(f):
    f["a/b/c/d"], f["a/b/é ü"] = noise((3,)), noise((4,))
    f["hard"], f["absolute"], f["a/relative"] = f["a/b/c/d"], h5py.SoftLink("/a/b/c/d"), h5py.SoftLink("b/c/d")
    f["to a group"], f["through a link"] = h5py.SoftLink("/a/b"), h5py.SoftLink("to a group/c/d")
    f["a/b/cycle"] = f["a"]
    for i in range(40):  # these push the header into continuations
        f["hard"].attrs[f"attribute {i}"] = np.arange(i)
    for group in f.create_group("many"), f.create_group("ordered", track_order=True):
        for i in range(1500):
            group[f"{i} {'x' * (i % 7 * 150)}"] = f["hard"] if i % 50 else noise((2,))
        group["long" * 2000] = noise((2,))
        group["soft"] = h5py.SoftLink("/hard")
        for name in list(group)[::9]:
            del group[name]
    f.create_dataset("timed", data=noise((3,)), track_times=True, track_order=True)


def shapes(f):
    for shape in (0,), (0, 3), (3, 0), (1,) * 12:
        f[f"{shape}"] = noise(shape)
    f.create_dataset("empty and resizable", (0, 3), "f4", maxshape=(None, 3), **GZIP)
    f.create_dataset("no chunks written", (9, 3), "f4", chunks=(2, 2), fillvalue=np.nan)
    f.create_dataset("no fill value", (9, 3), "f4")
    f.create_dataset("images", data=noise((300, 16, 16, 3), "u1"), **GZIP)
    for chunks in (7, 5, 4, 1), (7, 1, 1, 1), (1, 6, 5, 3), (20, 6, 1, 2):
        f.create_dataset(f"images in {chunks}", data=noise((20, 6, 5, 3), "u1"), chunks=chunks)


def filters(f):
    for mask in range(1, 8):
        chosen = {name: value for i, (name, value) in enumerate(ALL_FILTERS.items()) if mask >> i & 1}
        f.create_dataset(f"noise {mask}", data=noise((23, 7), "<u2"), chunks=(5, 3), **chosen)
        f.create_dataset(f"odd {mask}", data=noise((23,), "u1"), chunks=(5,), **chosen)
        for value in 0, 255:  # the corners of fletcher32, and the densest of deflate
            f.create_dataset(f"{value} {mask}", data=np.full((2, 70001), value, "u1"), chunks=(2, 70001), **chosen)
    skipped = f.create_dataset("a chunk that skips gzip", (8,), "<i4", chunks=(4,), **GZIP)
    skipped.id.write_direct_chunk((0,), noise((4,)).tobytes(), filter_mask=1)
    skipped.id.write_direct_chunk((4,), zlib.compress(noise((4,)).tobytes()))
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk((5,))
    settings.set_fletcher32()
    settings.set_shuffle()
    settings.set_deflate(9)
    f.create_dataset("checksum first", data=noise((23,), "<u8"), dcpl=settings)


def lzf(f):
    for shuffle, fletcher32 in itertools.product([False, True], repeat=2):
        options = {"compression": "lzf", "shuffle": shuffle, "fletcher32": fletcher32}
        x = noise((40, 3000), "<u2").copy()  # its first chunk does not compress, and is stored as it is
        x[10:20] &= 0x0301
        x[20:30] = x[0]  # copies from far back
        x[30:] = 0
        f.create_dataset(f"lzf {shuffle} {fletcher32}", data=x, chunks=(10, 2500), **options)


def indexes(f):
    for name, options in {"plain": {}, "filtered": ALL_FILTERS}.items():
        for shape, chunks, limits in [
            ((9, 4), (9, 4), None),  # a single chunk
            ((9, 7), (2, 3), None),  # a fixed array
            ((9, 7), (2, 3), (20, 30)),
            ((1024,), (1,), None),  # the most that fit without pages
            ((75, 70), (1, 1), None),  # pages, or three levels of a version-1 B-tree
            ((3, 2), (1, 2), (None, 2)),  # an extensible array
            ((700, 7), (1, 3), (None, 7)),
            ((5, 90, 4), (2, 1, 3), (8, None, 9)),
            ((9, 7), (2, 3), (None, None)),  # a version-2 B-tree
            ((90, 90), (1, 1), (None, None)),
        ]:
            f.create_dataset(f"{name} {shape} {limits}", data=noise(shape), chunks=chunks, maxshape=limits, **options)
        for n, limit in (30_000, 30_000), (140_000, None):  # the extensible array has pages from about 131,000
            sparse = f.create_dataset(f"{name} sparse {n}", (n,), "u1", chunks=(1,), maxshape=(limit,), fillvalue=9, **options)
            for i in [0, 3, 4, n - 5000, n - 1, *random.integers(n, size=20)]:
                sparse[i] = 100 + i % 100
        for limits in (40, 40), (None, 40), (None, None):
            x = noise((9, 7))
            resized = f.create_dataset(f"{name} resized {limits}", data=x, chunks=(2, 3), maxshape=limits, fillvalue=5, **options)
            resized.resize((5, 4))
            resized.resize((30, 11))
            resized[20:29, 3:10] = x
    for limits in None, (12, 13):  # an implicit index
        f.create_dataset(f"early {limits}", data=noise((9, 7)), chunks=(2, 3), maxshape=limits, dcpl=allocated_early())


def refused(f):
    """Each name is what the refusal must say."""
    f["fine"] = noise((4,))
    f.create_dataset("refused/scaleoffset", data=np.arange(50), scaleoffset=0)
    f["refused/string"], f["refused/variable-length string"] = np.array([b"ab"]), "text"
    f["refused/compound"], f["refused/complex"] = np.zeros(2, "i4,f4"), np.zeros(2, "c8")
    f["refused/opaque"], f["refused/null dataspace"] = np.void(b"ab"), h5py.Empty("f4")
    f.create_dataset("refused/variable-length", (2,), h5py.vlen_dtype("u1"))
    f.create_dataset("refused/reference", (2,), h5py.ref_dtype)
    f.create_dataset("refused/array type", (2,), np.dtype(("i4", (3,))))
    f.create_dataset("refused/external files", (4,), "u1", external=[("absent.bin", 0, 4)])
    f["refused/external link"], f["refused/loop"] = h5py.ExternalLink("absent.h5", "x"), h5py.SoftLink("/refused/loop")
    layout = h5py.VirtualLayout((4,), "i4")
    layout[:] = h5py.VirtualSource(f["fine"])
    f.create_virtual_dataset("refused/virtual", layout)


def read(dataset):
    if dataset.ndim == 1 and len(dataset) > 1000:  # HDF5 is slow to select many chunks at once
        return np.concatenate([dataset[i : i + 1000] for i in range(0, len(dataset), 1000)])
    return dataset[...]


def read_back(group, prefix=""):
    for name in group:
        if prefix == "refused/":
            yield {"Key": prefix + name, "Refusal": name}
        elif isinstance(item := group[name], h5py.Dataset):
            x = read(item).astype(item.dtype.newbyteorder("="))
            yield {"Key": prefix + name, "DType": x.dtype.name, "Shape": x.shape, "Bytes": base64.b64encode(x.tobytes()).decode()}
        elif isinstance(item, h5py.Group) and name not in ("cycle", "to a group"):
            yield from read_back(item, f"{prefix}{name}/")


def files(libver, folder):
    cases = [(write.__name__, write, {}) for write in (types, groups, shapes, filters, lzf, indexes, refused)]
    cases += [("user block", shapes, {"userblock_size": 2048}), ("paged", filters, {"fs_strategy": "page"})]
    for name, write, options in cases:
        with h5py.File(folder / name, "w", libver=libver, **options) as f:
            write(f)
        with h5py.File(folder / name) as f:
            yield name, list(read_back(f))


def structures(f):
    """Each array counts up from 0."""
    x = np.arange(60, dtype="<i2").reshape(12, 5)
    f["group/contiguous"], f["link"] = x.astype(">i2"), h5py.SoftLink("group/contiguous")
    f.create_dataset("compact", data=x, dcpl=compact())
    f.create_dataset("single", data=x, chunks=x.shape, **GZIP)
    f.create_dataset("implicit", data=x, chunks=(5, 3), dcpl=allocated_early())
    f.create_dataset("fixed", data=x, chunks=(4, 3), **ALL_FILTERS)
    f.create_dataset("extensible", data=x, chunks=(1, 3), maxshape=(None, 5), fillvalue=7)
    f.create_dataset("tree", data=x, chunks=(4, 3), maxshape=(None, None), **GZIP)
    f["hard"] = f["compact"]  # the ninth link moves them all to a heap


def layouts(f):
    """Pixel (y, x) of channel c of image n is 60n + 20c + 5y + x."""
    rgba = np.fromfunction(lambda n, y, x, c: 60 * n + 20 * c + 5 * y + x, (4, 2, 5, 4), dtype=int)
    rgb, grey = rgba[..., :3].astype("u1"), rgba[..., 0].astype("u1")
    f["images"], f["labels"] = rgb, [2, 0, 1, 2]
    f["x_test"], f["y_test"] = grey, np.eye(3, dtype="f4")[[2, 0, 1, 2]]
    f["val/data"], f["val/y"] = grey[..., None], np.array([[2], [0], [1], [2]], "f8")
    f["rgba"], f["planar"], f["wide"] = rgba.astype("u1"), rgb.transpose(0, 3, 1, 2), rgb.astype(">i4")
    f["unit"], f["levels"] = (rgb / 255).astype("f2"), rgb.astype("f4")
    f["flat"], f["soft"] = np.eye(4, dtype=bool), np.full((4, 2), 0.5)
    f["stray"] = np.array([[0.2], [np.nan], [0.4], [9]])
    f["fractions"], f["negative"], f["short"] = [0, 0.5, 1, 2], [0, 1, -1, 2], [0, 1]
    f.create_dataset("chunked", data=rgb, chunks=(3, 2, 5, 1), fletcher32=True)


def unwritten(f):
    """A huge dataset that takes no room."""
    f.create_dataset("images", (200_000_000, 28, 28), "u1")
    f.create_dataset("labels", (200_000_000,), "u1")


job, folder = sys.argv[1], Path(sys.argv[2])
if job == "fixtures":
    for path, libver, write in [
        ("tensor/hdf5/testdata/earliest.h5", "earliest", structures),
        ("tensor/hdf5/testdata/latest.h5", "latest", structures),
        ("data/h5/testdata/layouts.h5", "latest", layouts),
        ("data/h5/testdata/unwritten.h5", "earliest", unwritten),
    ]:
        with h5py.File(folder / path, "w", libver=libver) as f:
            write(f)
else:
    print(json.dumps(dict(files(None if job == "default" else job, folder))))
