"""A pytest plugin that writes each test's and subtest's result to results.jsonl, as it comes."""

import json
from pathlib import Path


def pytest_runtest_logreport(report):
    if report.when == "call":
        case = repr(report.context) if hasattr(report, "context") else None
        with Path("results.jsonl").open("a") as file:
            print(json.dumps([report.nodeid, case, report.passed]), file=file)
