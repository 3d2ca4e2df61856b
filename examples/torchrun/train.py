"""Data-parallel training that saves when told to stop, and resumes where it stopped."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


def batch(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Made-up data that depends only on the step and rank, so a resumed run sees the same."""
    seed = step * dist.get_world_size() + dist.get_rank()
    inputs = torch.randn(64, 16, generator=torch.Generator().manual_seed(seed)).to(device)
    return inputs, inputs.sum(dim=1, keepdim=True).sin()


def save(state: dict, path: Path) -> None:
    """Write, then rename, so that being killed halfway leaves the last checkpoint whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--save-every", type=int, default=100)
    args = parser.parse_args()

    signals = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    step = 0
    if args.checkpoint.exists():
        state = torch.load(args.checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
        print(f"resumed at step {step}", flush=True)
    parallel = nn.parallel.DistributedDataParallel(model)

    stopping = False
    while step < args.steps and not stopping:
        inputs, targets = batch(step, device)
        loss = nn.functional.mse_loss(parallel(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1

        # A spot interruption signals one node. Every rank must stop at the same step.
        votes = torch.tensor(len(signals), device=device)
        dist.all_reduce(votes)
        stopping = bool(votes)
        if stopping or step % args.save_every == 0 or step == args.steps:
            if dist.get_rank() == 0:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                save(state | {"step": step}, args.checkpoint)
                print(f"saved step {step}, loss {loss.item():.4f}", flush=True)
            dist.barrier()
    dist.destroy_process_group()

    if step < args.steps:
        # If another pod failed before the interrupted one, JobSet would count the restart.
        while not signals:
            time.sleep(0.1)
        sys.exit(128 + signal.SIGTERM)


if __name__ == "__main__":
    main()
