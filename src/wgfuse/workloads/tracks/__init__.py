"""Monte Carlo electron tracks in liquid water, and the DNA strand breaks that they cause.

`simulate` does the whole job. Energies are in eV and lengths in nm. This is a research model, and
is not for clinical use.
"""

from wgfuse.workloads.tracks.report import Estimate, TracksReport
from wgfuse.workloads.tracks.scoring import Dose, Totals, primary
from wgfuse.workloads.tracks.simulation import simulate
from wgfuse.workloads.tracks.transport import Event, Kind, events

__all__ = [
    "Dose",
    "Estimate",
    "Event",
    "Kind",
    "Totals",
    "TracksReport",
    "events",
    "primary",
    "simulate",
]
