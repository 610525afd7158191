"""Each call on NumPy arrays, checked against NumPy. Start it with a launcher. Usage: arrays.py FOLDER"""

import functools
import sys

import gaggle
import h5py
import numpy as np
from numpy.testing import assert_array_equal
from ranks import raises

OPS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
group = gaggle.join()
me, n = group.rank, group.size
last = n - 1


def same(got, want):
    assert_array_equal(got, want, strict=True)


def background(name, *args):
    getattr(group, "i" + name)(*args).wait()


def foreground(name, *args):
    getattr(group, name)(*args)


def collectives(call, dtype, columns):
    everyone = np.random.default_rng(columns).integers(0, 4, (n, n, columns)).astype(dtype)  # exact in every type
    mine, rows, row = everyone[me], np.empty((n, columns), dtype), np.empty(columns, dtype)
    for op, combine in (OPS if dtype.kind == "f" else OPS | BITWISE).items():
        want = functools.reduce(combine, everyone)
        call("all_reduce", x := mine.copy(), op)
        same(x, want)
        call("reduce", x := mine.copy(), op, last)
        if me == last:
            same(x, want)
        call("reduce_scatter", row, mine, op)
        same(row, want[me])
    call("broadcast", x := mine.copy(), last)
    same(x, everyone[last])
    call("all_gather", rows, mine[0])
    same(rows, everyone[:, 0])
    call("gather", list(rows) if me == last else None, mine[last], last)
    same(rows, everyone[:, last if me == last else 0])
    call("scatter", row, mine if me == last else None, last)
    same(row, everyone[last, me])
    call("all_to_all", rows, mine)
    same(rows, everyone[:, me])
    call("all_to_all", x := mine.copy(), x)
    same(x, everyone[:, me])
    call("barrier")


def messages():
    works = [group.isend(np.full(3, 10 * me + tag), (me + 1) % n, tag) for tag in (1, 2)]
    for tag, source in (2, gaggle.ANY_RANK), (1, (me - 1) % n):
        x = np.empty(3, int)
        assert group.recv(x, source, tag) == (me - 1) % n
        same(x, np.full(3, 10 * ((me - 1) % n) + tag))
    for work in works:
        work.wait()
        assert work.done()
    group.iall_reduce(np.ones(1 << 20))  # dropped while it runs
    if me in (0, last) and n > 1:
        with group.sub([last, 0]) as pair:
            pair.broadcast(x := np.array([me]))
            assert (pair.rank, pair.size, x[0]) == (int(me == 0), 2, last)


def helpers():
    whole = np.arange(30, dtype=np.int16).reshape(10, 3)
    same(group.broadcast_array(whole.T if me == last else None, last), whole.T)
    same(group.broadcast_array(np.array(2.5) if me == 0 else None), np.array(2.5))
    rows = group.scatter_rows(whole if me == last else None, last)
    assert len(rows) == {1: [10], 4: [2, 2, 3, 3]}[n][me]
    rows += 1
    back = group.gather_rows(rows)
    assert back is None if me else np.array_equal(back, whole + 1) and whole[9, 2] == 29
    path = f"{sys.argv[1]}/data.h5"
    if me == 0:
        with h5py.File(path, "w") as file:
            file["data"] = whole
    same(group.scatter_hdf5(path, "train_data", "data"), rows - 1)
    with raises(gaggle.Error, "rank 0 cannot read.*missing"):
        group.scatter_hdf5(path, "missing")
    group.weighted_average(me + 1, x := np.full(2, float(me)), y := np.ones(3))
    np.testing.assert_allclose([*x, *y], [2 * last / 3] * 2 + [1] * 3)
    group.all_reduce(x := np.array([me], np.float32), "avg")
    assert x[0] == last / 2


def awkward_arrays():
    x, rows = np.arange(8.0), np.empty((n, 4))
    frozen, swapped = np.frombuffer(x[:4].tobytes()), x[:4].astype(x.dtype.newbyteorder())
    misaligned = np.frombuffer(bytearray(b"." + x[:4].tobytes()), offset=1)
    for awkward in x[::2], x[3::-1], frozen, swapped, misaligned, np.broadcast_to(1.0, 4):
        before = awkward.astype(float)
        with raises(ValueError, "copy"):
            group.all_reduce(awkward)
        group.all_gather(rows, awkward)
        same(rows, np.tile(before, (n, 1)))
        same(awkward.astype(float), before)
    for wrong in [1.0], np.array(["a"]), np.array([None]):
        with raises(TypeError, "expected"):
            group.all_reduce(wrong)
    with raises(TypeError, "one type"):
        group.all_gather(rows, np.zeros(4, np.float32))
    with raises(ValueError, "among sum"):
        group.all_reduce(x, "total")


for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split():
    for call, columns in (foreground, 0), (foreground, 3), (background, 3), (foreground, 20_001):
        collectives(call, np.dtype(name), columns)
messages()
helpers()
awkward_arrays()
group.barrier()
assert "torch" not in sys.modules
print(f"passed: {me} of {n}")
