"""Prints pip constraints that pin each dependency in pyproject.toml to the lowest version that it declares."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in [*project["dependencies"], *project["optional-dependencies"]["dask"]]:
    name, lowest = requirement.split(">=")
    print(f"{name}=={lowest}")
