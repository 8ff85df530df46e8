"""GPT-2 on safe Rust kernels: generates text, or fine-tunes on a file."""

import argparse
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

PACKAGES = "torch", "transformers", "tqdm", "matplotlib"


def number(kind: type, least: float, most: float = sys.maxsize) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value: float = kind(text)
        if not least <= value <= most:
            limits = f"at least {least}" if most == sys.maxsize else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"it must be {limits}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in its errors.
    return parse


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    count, default = number(int, 1), " (default: %(default)s)"
    both = argparse.ArgumentParser(add_help=False)
    add = both.add_argument
    add("--model", default="distilbert/distilgpt2", help="on Hugging Face, or a folder" + default)
    add("--dtype", choices=["bfloat16", "float32"], help="(default: bfloat16, or float32 on cpu)")
    add("--seed", type=number(int, 0), default=0, help="of the random choices" + default)

    parser = argparse.ArgumentParser(prog="python examples/gpt2", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("generate", parents=[both], help="continue a prompt").add_argument
    add("prompt")
    add("--tokens", type=count, default=50, help="the most to add" + default)
    add("--top-k", type=number(int, 1, 64), default=50, help="1 is greedy" + default)
    add("--top-p", type=number(float, 0.001, 1), default=0.95, help=default)
    add("--temperature", type=number(float, 0.001), default=0.8, help=default)

    add = commands.add_parser("finetune", parents=[both], help="train on a text file").add_argument
    add("file", type=Path, help="UTF-8 text")
    add("--out", type=Path, default="finetuned", help="a new folder for the result" + default)
    add("--steps", type=count, default=50, help=default)
    add("--batch", type=count, help="sequences in a step (default: 8, or 2 on cpu)")
    add("--length", type=count, help="tokens in a sequence (default: 256, or 64 on cpu)")
    add("--rate", type=number(float, 0, 1), default=1e-4, help="the peak learning rate" + default)
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        sys.exit(f"this needs ferrokern's `gpt2` extra, or else: pip install {' '.join(missing)}")
    from gpt2 import commands

    try:
        getattr(commands, options.command)(options)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    # This package imports the examples beside it.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    main()
