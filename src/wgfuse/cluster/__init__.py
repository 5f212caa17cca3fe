"""Work on more than one machine.

A `Room` lets searches in different processes and browser tabs exchange their best candidates. A
`RayCluster` spreads the rows of `map`, or the islands of `minimize`, over the workers of a cluster.
"""

from wgfuse.cluster.ray_cluster import RayCluster
from wgfuse.cluster.room import Room

__all__ = ["RayCluster", "Room"]
