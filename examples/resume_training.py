"""Trains a small model, saving in the background, and resumes when run again.

Usage: python resume_training.py MODEL STEPS
The server is $TENSORKEEP_SERVER, or else 127.0.0.1:7450.
"""

import sys

import torch

import tensorkeep

SAVE_EVERY = 10


def train(client: tensorkeep.Client, ref: str, steps: int) -> None:
    torch.manual_seed(0)
    inputs = torch.randn(256, 8)
    targets = inputs.sum(dim=1, keepdim=True)
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    try:
        checkpoint = client.load(ref)
    except tensorkeep.NotFoundError:
        done = 0
    else:
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        done = checkpoint["step"]

    for step in range(done + 1, steps + 1):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step % SAVE_EVERY == 0:
            checkpoint = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "step": step,
            }
            client.save(ref, checkpoint, wait=False)
            print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # Leaving the block waits for the last saves, and raises if one failed.
    with tensorkeep.Client() as connected:
        train(connected, sys.argv[1], int(sys.argv[2]))
