"""Work on more than one device: with peers in a `Room`, or on the workers of a `RayCluster`."""

from wgfuse.cluster.ray_cluster import RayCluster
from wgfuse.cluster.room import Room

__all__ = ["RayCluster", "Room"]
