"""Trainers under torchrun, and an engine beside them that is no rank of their world: engine.py trainer|engine

Trainer 0 shares a second group with the engine, which answers once there is a file named enough.
"""

import os
import sys
import time

import torch
import torch.distributed as dist


def join_pair(rank: int) -> dist.ProcessGroupGloo:
    return dist.ProcessGroupGloo(dist.FileStore("pair", 2), rank, 2)


def train() -> None:
    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        pair = join_pair(0)
        pair.allreduce([torch.ones(1)]).wait()
    dist.barrier()
    dist.destroy_process_group()


def serve() -> None:
    pair = join_pair(1)
    while not os.path.exists("enough"):
        time.sleep(0.2)
    pair.allreduce([torch.ones(1)]).wait()


if sys.argv[1] == "trainer":
    train()
else:
    serve()
