"""Each torch.distributed call, on Gaggle and on Gloo, with the same random inputs. Usage: operations.py FOLDER"""

import itertools
import sys
import time
import weakref

import gaggle.torch  # noqa: F401
import torch
import torch.distributed as dist
from ranks import fork, raises

N = 3
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
Op = dist.ReduceOp


def random(seed, dtype, *shape):
    generator = torch.Generator().manual_seed(seed * N + dist.get_rank())
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, generator=generator, dtype=dtype)
    return torch.randint(2 if dtype == torch.bool else 100, shape, generator=generator).to(dtype)


def finish(work, *results):
    if work is not None:
        work.wait()
    return results


def all_reduce(x, **options):
    return finish(dist.all_reduce(x, **options), x)


def reduce(x, **options):
    return finish(dist.reduce(x, 1, **options), *[x][: dist.get_rank() == 1])


def reduce_scatter(x, **options):
    y = torch.empty_like(x[0])
    return finish(dist.reduce_scatter(y, list(x), **options), y)


def reduce_scatter_tensor(x, **options):
    y = torch.empty_like(x[:1])
    return finish(dist.reduce_scatter_tensor(y, x, **options), y)


def broadcast(x, **options):
    return finish(dist.broadcast(x, 2, **options), x)


def all_gather(x, **options):
    y = [torch.empty_like(x) for _ in range(N)]
    return finish(dist.all_gather(y, x, **options), *y)


def all_gather_into_tensor(x, **options):
    y = torch.cat([x] * N)
    return finish(dist.all_gather_into_tensor(y, x, **options), y)


def gather(x, **options):
    y = [torch.empty_like(x) for _ in range(N) if dist.get_rank() == 1]
    return finish(dist.gather(x, y, 1, **options), *y)


def scatter(x, **options):
    y = torch.empty_like(x[0])
    return finish(dist.scatter(y, list(x) if dist.get_rank() == 2 else None, 2, **options), y)


def all_to_all_single(x, **options):
    y = torch.empty_like(x)
    return finish(dist.all_to_all_single(y, x, **options), y)


def uneven_all_to_all(x, **options):
    me = dist.get_rank()
    y = x.new_empty(me * N, x.shape[1])
    return finish(dist.all_to_all_single(y, x, [me] * N, [0, 1, 2], **options), y)


def ring(x, group, async_op):
    me, y = dist.get_rank(), torch.empty_like(x)
    sent = dist.isend(x, (me + 1) % N, group, tag=7)
    if async_op:
        dist.irecv(y, (me - 1) % N, group, tag=7).wait()
    else:
        assert dist.recv(y, None, group, tag=7) == (me - 1) % N
    return finish(sent, y)


def cases():
    for dtype in [*FLOATS, *INTEGERS, torch.bool, torch.complex64]:
        for call in broadcast, all_gather, all_gather_into_tensor, gather, scatter, all_to_all_single, uneven_all_to_all, ring:
            if not (dtype.is_complex and call is gather):  # which Gloo lacks
                yield call, dtype, {}
        ops = [Op.SUM] + [Op.PRODUCT, Op.MIN, Op.MAX] * (not dtype.is_complex)
        ops += [Op.AVG] if dtype.is_floating_point or dtype.is_complex else [Op.BAND, Op.BOR, Op.BXOR]
        for call, op in itertools.product([all_reduce, reduce, reduce_scatter, reduce_scatter_tensor], ops):
            yield call, dtype, {"op": op}


# PyTorch 2.8's Gloo adds in a reduce-scatter whatever the op, so an all-reduce is the reference for those.
REFERENCES = {
    reduce_scatter: lambda x, **options: (all_reduce(x, **options)[0][dist.get_rank()],),
    reduce_scatter_tensor: lambda x, **options: (all_reduce(x, **options)[0][dist.get_rank(), None],),
}


def real(x):
    """Gloo takes complex numbers in only some calls and versions, so it is given their parts."""
    return torch.view_as_real(x).flatten(-2) if x.is_complex() else x


def compare_with(gloo):
    for seed, ((call, dtype, options), columns) in enumerate(itertools.product(cases(), [5, 20_001])):
        ours = call(random(seed, dtype, N, columns), group=None, async_op=seed % 3 == 0, **options)
        theirs = REFERENCES.get(call, call)(real(random(seed, dtype, N, columns)), group=gloo, async_op=False, **options)
        rounding = 8 * torch.finfo(dtype).eps if options and (dtype.is_floating_point or dtype.is_complex) else 0
        what = f"{call.__name__} of {columns} {dtype} {options}"
        torch.testing.assert_close(tuple(map(real, ours)), theirs, rtol=rounding, atol=rounding, msg=lambda text, what=what: f"{what}: {text}")


def objects(me):
    items = [{"from": me}, "é" * (me + 1)]
    dist.broadcast_object_list(items, 1)
    assert items == [{"from": 1}, "éé"]
    everyone = [None] * N
    dist.all_gather_object(everyone, [me] * me)
    assert everyone == [[], [1], [2, 2]]
    gathered = [None] * N if me == 2 else None
    dist.gather_object(str(me), gathered, 2)
    assert me != 2 or gathered == ["0", "1", "2"]
    mine = [None]
    dist.scatter_object_list(mine, ["", "a", "aa"] if me == 0 else None, 0)
    assert mine == ["a" * me]
    if me == 0:
        dist.send_object_list([{1, 2}], 2)
    elif me == 2:
        assert dist.recv_object_list(mine, 0) == 0 and mine == [{1, 2}]


def subgroups(me):
    pair = dist.new_group([2, 0])
    x = torch.tensor([me + 1.0])
    if me != 1:
        assert (dist.get_rank(pair), dist.get_world_size(pair), dist.get_backend(pair)) == (me // 2, 2, "gaggle")
        dist.broadcast(x, 2, pair)
        dist.all_reduce(x, group=pair)
        assert dist.recv(x, None, pair) == 2 if me == 0 else dist.send(x + 1, 0, pair) is None
        dist.destroy_process_group(pair)
    assert x.item() == [7, 2, 6][me]
    alone, _ = dist.new_subgroups(1)
    dist.all_reduce(x, group=alone)
    assert x.item() == [7, 2, 6][me]


def background(me):
    xs = [torch.full((1000 * i,), float(me)) for i in range(20)]
    works = [dist.all_reduce(x, async_op=True) for x in xs]
    (doubled,) = works[-1].get_future().then(lambda future: [future.value()[0] * 2]).wait()
    assert all(work.is_completed() for work in works) and all((x == 3).all() for x in xs) and (doubled == 6).all()
    sent, got = torch.tensor([me]), torch.tensor([-1])
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, sent, (me + 1) % N), dist.P2POp(dist.irecv, got, (me - 1) % N)]):
        work.wait()
    assert got.item() == (me - 1) % N
    dist.barrier(async_op=True).wait()
    x = torch.ones(1 << 20)
    memory = weakref.ref(x.untyped_storage())
    if me:
        dist.recv(got, 0)
    work = dist.all_reduce(x, async_op=True)
    x.data = torch.empty(0)
    if me == 0:
        assert memory() is not None
        for to in range(1, N):
            dist.send(sent, to)
    work.wait()


def short_forms(me):
    world, x, pieces = dist.group.WORLD, torch.tensor([me]), list(torch.zeros(N, 1, dtype=torch.int64))
    world.allgather(pieces, x).wait()
    assert pieces == [0, 1, 2]
    world.reduce_scatter(x, pieces).wait()
    world.gather(pieces if me == 1 else [], x, 1).wait()
    world.scatter(x, pieces[::-1] if me == 1 else [], 1).wait()
    assert x == 6 - 3 * me
    world.reduce(x, 2).wait()
    world.broadcast(x, root=2).wait()
    world.allreduce(x, op=Op.MAX).wait()
    world.allreduce(x, Op.SUM).wait()
    assert x == 27


def newer_calls(me):
    if not hasattr(dist, "gather_single"):  # which Gloo lacks
        return
    for async_op in False, True:
        whole = torch.zeros(N, 2) if me == 1 else None
        finish(dist.gather_single(torch.tensor([me, 7.0]), whole, 1, async_op=async_op))
        assert me != 1 or whole.tolist() == [[0, 7], [1, 7], [2, 7]]
    dist.all_gather_single(whole := torch.zeros(N), torch.tensor([float(me)]))
    dist.reduce_scatter_single(mine := torch.zeros(1), whole)
    assert mine == N * me
    dist.monitored_barrier(dist.new_group(device_id=torch.device("cpu", 0)))


def checkpoints(me):
    from torch.distributed import checkpoint

    checkpoint.async_save({"x": torch.ones(2)}, checkpoint_id=f"{sys.argv[1]}/saved").result()
    checkpoint.load(state := {"x": torch.zeros(2)}, checkpoint_id=f"{sys.argv[1]}/saved")
    assert state["x"].tolist() == [1, 1]


def layouts(me):
    for async_op in False, True:
        x = torch.arange(12.0).reshape(3, 4) * (me + 1)
        finish(dist.all_reduce(x[:, ::2], async_op=async_op))
        assert x[1].tolist() == [24, 5 * (me + 1), 36, 7 * (me + 1)]
    x = torch.full((N, 2), float(me))
    dist.all_gather_into_tensor(x, x[me : me + 1])
    assert x[:, 0].tolist() == [0, 1, 2]
    pieces = [torch.empty(me) for _ in range(N)]
    dist.all_to_all(pieces, [torch.full((to,), float(me)) for to in range(N)])
    assert [piece.tolist() for piece in pieces] == [[source] * me for source in range(N)]
    weight = torch.nn.Parameter(torch.tensor(float(me)))
    dist.broadcast(weight, 1)
    assert weight.item() == 1
    with raises(ValueError, "dense CPU"):
        dist.all_reduce(torch.eye(2).to_sparse())


def functional(me):
    from torch.distributed import _functional_collectives as collectives
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor

    assert collectives.all_reduce(torch.tensor([me]), "sum", dist.group.WORLD).tolist() == [3]
    x = torch.tensor([me])
    assert [y.tolist() for y in collectives.all_gather_into_tensor_coalesced([x, -x], dist.group.WORLD)] == [[0, 1, 2], [0, -1, -2]]
    assert collectives.reduce_scatter_tensor(torch.arange(N), "sum", 0, dist.group.WORLD).tolist() == [N * me]
    assert collectives.all_to_all_single(torch.arange(N), None, None, dist.group.WORLD).tolist() == [me] * N
    whole = torch.arange(12.0).reshape(6, 2)
    assert distribute_tensor(whole, init_device_mesh("cpu", (N,)), [Shard(0)]).full_tensor().equal(whole)


def rank_main(me):
    torch.set_num_threads(1)
    dist.init_process_group("gaggle", f"file://{sys.argv[1]}/store", rank=me, world_size=N)
    assert dist.get_backend() == "gaggle"
    compare_with(dist.new_group(backend="gloo"))
    for check in objects, subgroups, background, short_forms, newer_calls, checkpoints, layouts, functional:
        check(me)
    time.sleep(0.2 * me)
    dist.all_reduce(x := torch.ones(1 << 20), async_op=me == 0)  # for which rank 0 never waits
    dist.destroy_process_group()
    assert (x == N).all()


fork(N, rank_main)
