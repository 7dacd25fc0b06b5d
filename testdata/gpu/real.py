"""Jobs for a real GPU, under torchrun. The argument names one; the last rank is the odd one out."""

import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist

SECONDS = 25
# No GPU's clock runs faster, so a kernel lasts at least as long as it is asked to.
CYCLES_PER_SECOND = 2_500_000_000

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
odd = rank == size - 1
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
values = torch.ones(1024, device="cuda")


def kernel(seconds):
    torch.cuda._sleep(int(seconds * CYCLES_PER_SECOND))


def started():
    torch.cuda.synchronize()
    print("started", flush=True)


def open_group():
    if size > torch.cuda.device_count():
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts. They then talk over sockets.
        os.environ["NCCL_HOSTID"] = f"host-{rank}"
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl")


def join():
    open_group()
    dist.all_reduce(values)
    started()


def for_a_while():
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        yield


def parallel_model():
    return torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 1024).cuda())


# Healthy jobs.


def long_kernel():
    started()
    kernel(SECONDS)


def long_kernel_and_copy():
    started()
    kernel(SECONDS)
    values.sum().item()


def long_kernel_asleep():
    started()
    kernel(SECONDS)
    done = torch.cuda.Event(blocking=True)
    done.record()
    done.synchronize()


def full_queue():
    started()
    kernel(SECONDS)
    for _ in range(5000):
        values.add_(1)


def quiet_loop():
    started()
    for _ in for_a_while():
        kernel(0.2)
        torch.cuda.synchronize()


def nccl_long_kernel():
    join()
    if odd:
        kernel(SECONDS)
    dist.all_reduce(values)


def nccl_long_kernel_before_barrier():
    join()
    if odd:
        kernel(SECONDS)
        values.sum().item()
    dist.barrier()


def nccl_long_kernel_before_send():
    join()
    for seconds in (0, SECONDS):
        if odd:
            kernel(seconds)
            dist.send(values, 0)
        else:
            dist.recv(values, size - 1)


def nccl_long_kernel_before_first_call():
    open_group()
    started()
    if odd:
        kernel(SECONDS)
        torch.cuda.synchronize()
    dist.all_reduce(values)


def nccl_long_kernel_before_leaving():
    join()
    if odd:
        kernel(SECONDS)
    dist.all_reduce(values)
    dist.destroy_process_group()


def nccl_sleeping_rank():
    join()
    if odd:
        time.sleep(SECONDS)
    dist.all_reduce(values)


def nccl_quiet_training():
    join()
    model = parallel_model()
    for _ in range(SECONDS):
        kernel(1)
        model(values).sum().backward()


def nccl_graph():
    join()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel(1 if odd else 0)
        dist.all_reduce(values)
    for _ in range(SECONDS):
        graph.replay()
    torch.cuda.synchronize()


# Jobs that hang.


def hung_kernel():
    started()
    kernel(3600)


def nccl_absent():
    join()
    if odd:
        threading.Event().wait()
    dist.all_reduce(values)


def nccl_absent_in_backward():
    join()
    model = parallel_model()
    for step in range(5):
        loss = model(values).sum()
        if odd and step == 3:
            threading.Event().wait()
        loss.backward()
        loss.item()


def nccl_other_call():
    join()
    if odd:
        dist.broadcast(values, 0)
    else:
        dist.all_reduce(values)


def nccl_other_group():
    join()
    other = dist.new_group()
    dist.all_reduce(values, group=other)
    dist.all_reduce(values, group=other if odd else None)


def nccl_stopped():
    join()
    if odd:
        os.kill(os.getpid(), signal.SIGSTOP)
    dist.all_reduce(values)


globals()[sys.argv[1].replace("-", "_")]()
torch.cuda.synchronize()
if dist.is_initialized():
    dist.destroy_process_group()
print("finished", flush=True)
