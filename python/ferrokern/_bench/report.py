"""All that a run has found, and its form as JSON."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from ferrokern._bench.machine import Machine
from ferrokern._bench.row import Result

T = TypeVar("T")

JSON_FORMAT = 1


@dataclass(frozen=True)
class Report:
    machine: Machine
    results: list[Result]
    hardware_limits: dict[str, float]  # Bytes or operations per second.
    notes: list[str]

    @property
    def passed(self) -> bool:
        return all(result.check != "failed" for result in self.results)

    @property
    def float32_remark(self) -> str | None:
        """Whoever sees these rows' figures should be told how they are reached."""
        on_hopper = "(sm_90," in self.machine.description
        if on_hopper and any(result.work.startswith("matmul float32") for result in self.results):
            return "By default, a large float32 matmul is six bfloat16 products on tensor cores."
        return None


def as_json(report: Report) -> str:
    document = {
        "format": JSON_FORMAT,
        **asdict(report.machine),
        "hardware_limits": report.hardware_limits,
        "notes": report.notes,
        "rows": [{**asdict(result), "met": result.met} for result in report.results],
    }
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def read_json(path: Path) -> Report:
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        if document["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {document['format']!r}, and not {JSON_FORMAT}")
        if not document["rows"]:
            raise ValueError("it has no rows")
        parts = {
            "machine": from_fields(Machine, document),
            "results": [from_fields(Result, row) for row in document["rows"]],
        }
        return from_fields(Report, {"hardware_limits": {}, **document, **parts})
    except (ValueError, TypeError, KeyError) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not what `ferrokern bench --json` writes: {why}") from None


def from_fields(kind: type[T], values: dict[str, Any]) -> T:
    """Other keys are passed over, since a later release may add some."""
    hints = {name: hint for name, hint in get_type_hints(kind).items() if name in values}
    for name, hint in hints.items():
        if not has_type(values[name], hint):
            raise ValueError(f"{name!r} cannot be {values[name]!r}")
    return kind(**{name: values[name] for name in hints})


def has_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in arguments
    if origin is UnionType:
        return any(has_type(value, choice) for choice in arguments)
    if origin is list:
        return isinstance(value, list) and all(has_type(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(has_type(v, arguments[1]) for v in value.values())
    if hint is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return isinstance(value, hint)
