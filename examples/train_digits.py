"""Trains one network on scikit-learn's digits twice: with Rust kernels, and in plain PyTorch."""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

import ferrokern.torch
from rms_norm import RMSNorm, torch_device

HIDDEN, EPOCHS, BATCH, HELD_OUT = 32, 8, 128, 400


def network(linear: type[nn.Linear], norm: type[nn.RMSNorm]) -> nn.Module:
    """It reads an image as a sequence of eight rows."""
    torch.manual_seed(0)
    return nn.Sequential(
        linear(8, HIDDEN), norm(HIDDEN), nn.GELU(), nn.Flatten(), linear(8 * HIDDEN, 10)
    )


def train(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    """Returns the accuracy on the images that were held out."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for x, y in zip(
            images[HELD_OUT:].split(BATCH), labels[HELD_OUT:].split(BATCH), strict=True
        ):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimiser.step()
    with torch.no_grad():
        return (model(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).float().mean().item()


def main() -> None:
    digits, device = load_digits(), torch_device()
    order = torch.randperm(len(digits.target), generator=torch.Generator().manual_seed(0))
    images = (torch.from_numpy(digits.images).float() / 16)[order].to(device)
    labels = torch.from_numpy(digits.target)[order].to(device)

    ours = train(network(ferrokern.torch.Linear, RMSNorm).to(device), images, labels)
    theirs = train(network(nn.Linear, nn.RMSNorm).to(device), images, labels)
    assert ours > 0.9
    assert ours >= theirs - 0.005
    print(f"the accuracy is {ours:.1%}, against {theirs:.1%} in plain PyTorch, on {device}")


if __name__ == "__main__":
    main()
