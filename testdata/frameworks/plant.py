"""What one rank does out of the ordinary. Every program here takes: WHAT RANK.

A fault never returns. Each healthy oddity keeps its rank away from the others for PAUSE seconds.
"""

import fcntl
import os
import queue
import socket
import subprocess
import sys
import threading
import time

WHAT, RANK = sys.argv[1], int(sys.argv[2])
PAUSE = 14
STEP = 3
KEPT = []


def due(what: str, rank: int, step: int = STEP) -> bool:
    return (what, rank, step) == (WHAT, RANK, STEP)


def wait_for_shard() -> None:
    threading.Event().wait()


def compute() -> None:
    end, total = time.monotonic() + PAUSE, 0
    while time.monotonic() < end:
        total += sum(range(1000))


def before_rendezvous(rank: int) -> None:
    if due("never-joins", rank):
        wait_for_shard()
    if due("wrong-port", rank):
        KEPT.append(socket.socket())  # bound but not listening, so every try is refused
        KEPT[0].bind(("127.0.0.1", 0))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(KEPT[0].getsockname()[1]))
    if due("joins-after-work", rank):
        compute()
    if due("joins-after-sleep", rank):
        time.sleep(PAUSE)


def in_step(rank: int, step: int) -> None:
    first_start = os.environ.get("TORCHELASTIC_RESTART_COUNT") == "0"
    if due("stuck", rank, step) or (due("stuck-once", rank, step) and first_start):
        wait_for_shard()
    if due("empty-queue", rank, step):
        queue.Queue().get()
    if due("own-lock", rank, step):
        lock = threading.Lock()
        lock.acquire()
        lock.acquire()
    if due("own-file-lock", rank, step):
        with open("cache.lock", "w") as first, open("cache.lock", "w") as second:
            fcntl.flock(first, fcntl.LOCK_EX)
            fcntl.flock(second, fcntl.LOCK_EX)
    if due("evaluates", rank, step):
        compute()
    if due("backs-off", rank, step):
        time.sleep(PAUSE)
    if due("runs-a-tool", rank, step):
        subprocess.run(["sleep", str(PAUSE)], check=True)
    if due("awaits-a-thread", rank, step):
        worker = threading.Thread(target=compute)
        worker.start()
        worker.join()
    if due("saves", rank, step):
        with open("checkpoint", "wb", buffering=0) as file:
            for _ in range(10 * PAUSE):
                file.write(bytes(100_000))
                time.sleep(0.1)


def in_loader(rank: int, index: int) -> None:
    if due("loader-stuck", rank, index):
        wait_for_shard()
    if due("loader-decodes", rank, index):
        compute()
