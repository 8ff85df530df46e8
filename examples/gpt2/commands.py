"""What `generate` and `finetune` do. A mistake of the user's is a `ValueError` or an `OSError`."""

import math
import sys
from argparse import Namespace
from pathlib import Path

import torch
import transformers
from matplotlib.figure import Figure
from tqdm import tqdm

import ferrokern as fk
from gpt2 import decoder
from gpt2.checkpoint import Checkpoint, parameters_of
from gpt2.model import Model
from gpt2.trainer import Trainer


def device_and_dtype(options: Namespace) -> tuple[str, torch.dtype]:
    device = fk.default_device()
    has_gpu = device.startswith("cuda")
    if has_gpu and not torch.cuda.is_available():
        raise ValueError("this PyTorch cannot use the GPU; set FERROKERN_DEVICE=cpu to do without")
    dtype = getattr(torch, options.dtype or ("bfloat16" if has_gpu else "float32"))
    return device if has_gpu else "cpu", dtype


def load(name: str) -> Checkpoint:
    transformers.logging.set_verbosity_error()
    return Checkpoint(name)


def generate(options: Namespace) -> None:
    device, dtype = device_and_dtype(options)
    checkpoint = load(options.model)
    tokenizer = checkpoint.tokenizer
    # In GPT-2's training, each text followed the end of another.
    prompt = checkpoint.encode(options.prompt) or [tokenizer.eos_token_id]
    model = Model(parameters_of(checkpoint.network, device).copy(dtype))
    sampler = decoder.Sampler(options.top_k, options.top_p, options.temperature, options.seed)
    tokens = decoder.generate(model, prompt, options.tokens, sampler)

    # It holds back a token that ends in the middle of a character.
    printer, count = transformers.TextStreamer(tokenizer, skip_special_tokens=True), 0
    printer.put(torch.tensor(prompt))
    for token in tokens:
        if token == tokenizer.eos_token_id:
            break
        printer.put(torch.tensor([token]))
        count += 1
    printer.end()
    print(f"generated {count} tokens on {device}", file=sys.stderr)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}") from error


def rate_at(step: int, steps: int, peak: float) -> float:
    """It rises during the first tenth of the steps, and then falls as a cosine."""
    return peak * min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="loss (nats for each token)")
    axes.plot(range(1, len(losses) + 1), losses, marker=".")
    figure.savefig(path)


def finetune(options: Namespace) -> None:
    device, dtype = device_and_dtype(options)
    text, folder = read_text(options.file), options.out
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"the folder {folder} is not empty; give another with --out")
    checkpoint = load(options.model)
    parameters = parameters_of(checkpoint.network, device)
    context = parameters.config.context
    batch = options.batch or (2 if device == "cpu" else 8)
    length = options.length or min(context, 64 if device == "cpu" else 256)
    if length > context:
        raise ValueError(f"--length is {length}, but the model takes at most {context} tokens")
    tokens = torch.tensor(checkpoint.encode(text), dtype=torch.int64)
    if len(tokens) <= length:
        needs = f"needs more than --length, which is {length}"
        raise ValueError(f"{options.file} has {len(tokens)} tokens, but {needs}")
    folder.mkdir(parents=True, exist_ok=True)

    # Each window has one more token than the model reads, as the label of the last.
    windows, generator = (
        tokens.unfold(0, length + 1, 1),
        torch.Generator().manual_seed(options.seed),
    )
    trainer, losses = Trainer(parameters, dtype), []
    with tqdm(range(options.steps), unit="step") as progress:
        for step in progress:
            chosen = windows[torch.randint(len(windows), [batch], generator=generator)].to(device)
            rate = rate_at(step, options.steps, options.rate)
            losses.append(trainer.step(chosen[:, :-1], chosen[:, 1:], rate).item())
            if not math.isfinite(losses[-1]):
                raise ValueError(f"the loss is {losses[-1]} in step {step + 1}; try a lower --rate")
            progress.set_postfix(loss=f"{losses[-1]:.3f}")
    checkpoint.save(parameters, folder)
    plot(losses, folder / "loss.png")
    print(f"the loss went from {losses[0]:.3f} to {losses[-1]:.3f} on {device}")
    print(f"saved the model and loss.png in {folder}")
