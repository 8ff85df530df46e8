"""All that a run has found, and its form as JSON."""

import json
from dataclasses import asdict, dataclass

from ferrokern._bench.machine import Machine
from ferrokern._bench.row import Result

JSON_FORMAT = 1


@dataclass(frozen=True)
class Report:
    machine: Machine
    results: list[Result]
    hardware_limits: dict[str, float]  # Bytes or operations per second.
    notes: list[str]


def as_json(report: Report) -> str:
    document = {
        "format": JSON_FORMAT,
        **asdict(report.machine),
        "hardware_limits": report.hardware_limits,
        "notes": report.notes,
        "rows": [{**asdict(result), "met": result.met} for result in report.results],
    }
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
