"""Deaths, stalls, signals, threads, forks and exits. Usage: failures.py FOLDER"""

import datetime
import importlib
import os
import signal
import subprocess
import sys
import threading
import time

import gaggle
import gaggle.torch
import numpy as np
import torch
import torch.distributed as dist
from ranks import fork, raises


def join(rank, folder, **options):
    return gaggle.join(rank, 2, gaggle.FileStore(folder), **options)


def init(rank, folder, seconds=60):
    torch.set_num_threads(1)
    dist.init_process_group("gaggle", f"file://{folder}/store", datetime.timedelta(seconds=seconds), 2, rank)


def soon(number):
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()  # which runs only if the waiting call lets it


def a_death_is_named(rank, folder):
    group = join(rank, folder)
    group.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with raises(gaggle.Error, "rank 1"):
        group.all_reduce(np.ones(3))


def a_death_reaches_ddp(rank, folder):
    init(rank, folder)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with raises(RuntimeError, "rank 1"):
        loss.backward()


def an_older_torch_is_refused(rank, folder):
    del sys.modules["gaggle.torch"]
    torch.__version__ = type(torch.__version__)(["2.7.1+cpu", "1.13.0"][rank])
    with raises(ImportError, r"needs PyTorch 2\.8 or later, found [12]\."):
        importlib.import_module("gaggle.torch")


def a_mismatch_is_named(rank, folder):
    with raises(gaggle.Error, "rank 1"):
        join(rank, folder).all_reduce(np.ones(3 + rank))


def a_stall_times_out(rank, folder):
    init(rank, folder)
    brief = dist.new_group(timeout=datetime.timedelta(seconds=2))
    if rank == 0:
        with raises(RuntimeError, "rank 1"):
            dist.all_reduce(torch.ones(1), group=brief)
    dist.barrier()
    if rank == 0:
        with raises(RuntimeError, "timed out"):
            dist.irecv(torch.ones(1), 1).wait(datetime.timedelta(seconds=0.1))
    else:
        with raises(RuntimeError, "rank 0"):
            dist.barrier()


def a_barrier_keeps_its_own_timeout(rank, folder):
    init(rank, folder)
    side = dist.new_group()
    if rank == 0:
        options = dist.BarrierOptions()
        options.timeout, options.asyncOp = datetime.timedelta(seconds=0.1), False
        with raises(RuntimeError, "timed out after 0.1 s"):
            side.barrier(options)
    dist.barrier()


def ctrl_c_ends_each_wait(rank, folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x = np.ones(1)
    waits = [lambda g: g.all_reduce(x), lambda g: g.recv(x), lambda g: (g.ibarrier(), g.barrier()), lambda g: g.scatter_rows(None, 1)]
    for i, wait in enumerate(waits):
        with join(rank, folder, job=str(i)) as group:
            if rank == 0:
                with raises(KeyboardInterrupt):
                    soon(signal.SIGINT)
                    wait(group)
            else:
                with raises(gaggle.Error, "rank 0"):
                    group.recv(x, 0, tag=9)
    with raises(KeyboardInterrupt):
        soon(signal.SIGINT)
        join(rank, folder, job=f"alone {rank}")


def a_handler_runs_and_the_wait_goes_on(rank, folder):
    group, side, x = join(rank, folder), join(rank, folder, job="side"), np.ones(1)
    ignored = []
    sys.unraisablehook = ignored.append

    def handler(*_):
        for call in group.barrier, lambda: group.ibarrier().wait(), lambda: group.gather_rows(x):
            with raises(gaggle.Error, "signal handler"):
                call()
        side.send(np.ones(1), 1)
        side.barrier()

    if rank == 0:
        signal.signal(signal.SIGUSR1, handler)
        soon(signal.SIGUSR1)
    else:
        side.recv(x)
        time.sleep(0.2)  # so that the handler's own wait polls
        side.barrier()
    group.all_reduce(x)
    assert x[0] == 2 and not ignored, ignored


def a_fork_is_refused_and_harmless(rank, folder):
    group = join(rank, folder)
    if (child := os.fork()) == 0:
        with raises(gaggle.Error, "spawn"):
            group.barrier()
        del group
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    group.barrier()


def a_fork_does_not_hide_a_close(rank, folder):
    for transport in "auto", "tcp":
        os.environ["GAGGLE_TRANSPORT"] = transport
        group = join(rank, folder, job=transport, timeout=20)
        if (child := os.fork()) == 0:
            time.sleep(60)
            os._exit(0)
        group.barrier()
        began = time.monotonic()
        if rank == 0:
            with raises(gaggle.Error, "rank 1 closed"):
                group.barrier()
        group.close()
        join(rank, folder, job=f"after {transport}").barrier()
        os.kill(child, signal.SIGKILL)
        assert time.monotonic() - began < 20


def exit_waits_for_nothing(rank, folder):
    program = f"""
import gaggle, numpy, threading, time
group = gaggle.join({rank}, 2, gaggle.FileStore({folder!r}))
side = group.sub([0, 1])
group.barrier()
if {rank} == 0:
    pending = group.iall_reduce(numpy.ones(9)), group.irecv(numpy.ones(1))
    threading.Thread(target=side.barrier, daemon=True).start()
    time.sleep(0.1)
else:
    try:
        group.recv(numpy.ones(1), 0)
    except gaggle.Error as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0 and ("rank 0" in done.stdout) == (rank == 1), done
    assert rank == 0 or not done.stderr, done


for case in [
    a_death_is_named, a_death_reaches_ddp, an_older_torch_is_refused, a_mismatch_is_named, a_stall_times_out,
    a_barrier_keeps_its_own_timeout, ctrl_c_ends_each_wait,
    a_handler_runs_and_the_wait_goes_on, a_fork_is_refused_and_harmless, a_fork_does_not_hide_a_close, exit_waits_for_nothing,
]:  # fmt: skip
    os.mkdir(folder := f"{sys.argv[1]}/{case.__name__}")
    fork(2, case, folder, dies=1 if "death" in case.__name__ else None)
