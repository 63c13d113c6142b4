"""One rank of a job that saves or loads a sharded model. See test_distributed.py."""

import os
import signal
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import tensorkeep
from tensorkeep.distributed import StorageReader, StorageWriter

# For a mesh of 2 by 2, and then for one of 2.
PLACEMENTS = {
    "rows": ([Shard(0), Shard(0)], [Shard(1)]),
    "grid": ([Shard(0), Shard(1)], [Shard(0)]),
    "deep": ([Shard(2), Replicate()], [Shard(1)]),
    "few": ([Shard(0), Shard(0)], [Replicate()]),
    "copies": ([Replicate(), Replicate()], [Shard(0)]),
}


def whole_model():
    random = torch.Generator().manual_seed(1)
    return {
        "rows": torch.randn(1027, 1500, generator=random),
        "grid": torch.randn(301, 203, generator=random).bfloat16(),
        "deep": torch.randint(1000, (5, 7, 9), generator=random),
        "few": torch.randn(3, 4, generator=random),
        "copies": torch.randn(700_000, generator=random),
    }


def sharded(tensors, mesh):
    return {
        name: distribute_tensor(
            tensor, mesh, PLACEMENTS[name][mesh.ndim == 1], src_data_rank=None
        )
        for name, tensor in tensors.items()
    }


class DyingWriter(StorageWriter):
    def write_data(self, plan, planner):
        results = super().write_data(plan, planner)
        if dist.get_rank() == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return results


def main(action, address, ref, meeting, rank, size):
    dist.init_process_group(
        "gloo", f"file://{meeting}", timedelta(seconds=100), int(size), int(rank)
    )
    client, whole = tensorkeep.Client(address), whole_model()
    if action == "load":
        zeros = {name: torch.zeros_like(tensor) for name, tensor in whole.items()}
        state = {"model": sharded(zeros, init_device_mesh("cpu", (2,))), "step": 0}
        dcp.load(state, storage_reader=StorageReader(client, ref))
        assert state["step"] == 70
        for name, tensor in state["model"].items():
            assert torch.equal(tensor.full_tensor(), whole[name]), name
    elif action == "save-in-process":
        saving = dcp.async_save(
            {"few": whole["few"]},
            storage_writer=StorageWriter(client, ref),
            async_checkpointer_type=AsyncCheckpointerType.PROCESS,
        )
        assert saving.result().storage_data == client.resolve(ref)
    else:
        state = {"model": sharded(whole, init_device_mesh("cpu", (2, 2))), "step": 70}
        if action == "save-files":
            writer = dcp.FileSystemWriter(f"{meeting}.out")
        else:
            writer = (StorageWriter if action == "save" else DyingWriter)(client, ref)
        dcp.save(state, storage_writer=writer)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
