"""Where output goes. It is checked before the work starts."""

import os
from pathlib import Path


def default_model_path(data: Path) -> Path:
    """`data/cars.csv.gz` gives `cars.thalweg` in the current folder."""
    name = data.stem if data.suffix.lower() == ".gz" else data.name
    return Path(f"{Path(name).stem}.thalweg")


def check_output(output: Path, *inputs: Path) -> None:
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give the name of a file to write.")
    if not output.parent.is_dir():
        raise ValueError(f"cannot write {output}: there is no folder {output.parent}.")
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is also an input, and would be overwritten. Choose another name.")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise ValueError(f"cannot write {output}: permission denied.")
