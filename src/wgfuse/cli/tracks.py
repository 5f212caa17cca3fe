"""`wgfuse tracks`."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from wgfuse.cli.options import check_outputs
from wgfuse.cli.terminal import (
    DeviceOption,
    JsonOption,
    notes,
    plain_errors,
    print_facts,
    print_json,
)
from wgfuse.workloads.tracks import TracksReport, simulate
from wgfuse.workloads.tracks.simulation import HIGHEST, LOWEST, PRIMARIES, VOXELS

_LABELS = {
    "path_nm": "Path of the primary, nm",
    "ionisations": "Ionisations",
    "excitations": "Excitations",
    "elastic_collisions": "Elastic collisions",
    "single_breaks": "Single strand breaks",
    "double_breaks": "Double strand breaks",
}
_FEW = 20  # A standard error means little for a count below this.


def tracks(
    energy: Annotated[
        float,
        typer.Option(help=f"The energy of each primary electron, from {LOWEST} to {HIGHEST} eV."),
    ] = 10_000,
    primaries: Annotated[int, typer.Option(help="How many electrons to follow.")] = PRIMARIES,
    seed: Annotated[int, typer.Option(help="The same seed repeats a run on the same device.")] = 0,
    out: Annotated[Path | None, typer.Option(help="Save the dose grid in this .npz file.")] = None,
    voxels: Annotated[int, typer.Option(help="Voxels along each edge of the dose grid.")] = VOXELS,
    extent: Annotated[
        float | None,
        typer.Option(help="From the start to a face of the grid, in nm.", show_default="the range"),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw a track and the radial dose in this file.")
    ] = None,
    device: DeviceOption = None,
    dtype: Annotated[
        str | None,
        typer.Option(help="float32, or float64, which is slower.", show_default="float32"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Follow electrons through water, and count the DNA that they break. Not for clinical use."""
    started = time.perf_counter()
    with plain_errors():
        if out and out.suffix.lower() != ".npz":
            raise ValueError(f"--out saves the dose grid, and must end in .npz. It is {out}.")
        check_outputs(out, plot)
        report = simulate(
            energy,
            primaries,
            seed=seed,
            voxels=voxels,
            extent=extent,
            device=device,
            dtype=dtype,
            progress=notes.is_terminal,
        )
        if as_json:
            print_json(report.to_json())
        else:
            _summarise(report, time.perf_counter() - started)
        if out:
            report.save_dose(out)
        if plot:
            report.plot(plot)


def _summarise(report: TracksReport, seconds: float) -> None:
    print_facts(
        {
            "Primaries": f"{report.primaries:,} of {report.energy:,g} eV, seed {report.seed}",
            "For each": "the mean +/- its standard error",
            **{f"  {label}": _estimate(report, field) for field, label in _LABELS.items()},
            "Deposited": f"{report.deposited_ev:,.0f} eV in all, {report.share_in_grid:.2%} of it "
            f"in the grid of +/-{report.dose.extent:,g} nm",
            "Time": f"{seconds:.1f} s, compiling included",
            "Device": f"{report.device}, in {report.dtype}",
        }
    )


def _estimate(report: TracksReport, field: str) -> str:
    """A mean and its standard error, both rounded to the second digit of the error."""
    mean, error = report.estimate(field)
    text = f"{mean:,g}"
    if error:
        digits = max(1 - math.floor(math.log10(error)), 0)
        text = f"{mean:,.{digits}f} +/- {error:,.{digits}f}"
    count = round(mean * report.primaries)
    rare = field.endswith("breaks") and count < _FEW
    return f"{text} ({count} in all: too few for a fair estimate)" if rare else text
