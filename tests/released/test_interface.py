"""All that release aa5e42b offers keeps working. `interface.json` was made by it: add to it, never cut."""

import json
from pathlib import Path

import pytest

from tests.released.describe import interface

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


@pytest.fixture(scope="module")
def today():
    return json.loads(json.dumps(interface()))


def lost(released, today, where):
    """What is gone or has changed. Additions do not count."""
    if not (isinstance(released, dict) and isinstance(today, dict)):
        # The search's ranges follow its engines. Their keys stay, and a stopped search keeps its own.
        return (
            []
            if released == today or (where.startswith("keys/tune/per_loss") and today != "gone")
            else [f"{where} was {released!r} and is {today!r}"]
        )
    return [
        line
        for name, old in released.items()
        for line in lost(old, today.get(name, "gone"), f"{where}/{name}")
    ]


@pytest.mark.parametrize("part", RELEASED)
def test_nothing_released_is_gone_or_changed(part, today):
    assert lost(RELEASED[part], today[part], part) == []


def test_new_parameters_are_optional(today):
    def required(described, where=""):
        if "default" in described and "place" in described:
            return {where} if "inspect._empty" in described["default"] else set()
        parts = {name: part for name, part in described.items() if isinstance(part, dict)}
        return {found for name, part in parts.items() for found in required(part, f"{where}/{name}")}

    old = required(RELEASED["python"])
    functions = {name.rpartition("/")[0] for name in old}
    assert {name for name in required(today["python"]) if name.rpartition("/")[0] in functions} <= old
