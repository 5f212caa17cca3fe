"""Electrons in liquid water, collision by collision, and the DNA that they break.

It is a research model, and not for clinical use.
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
