"""Temporal blocking: has a workgroup take a tile of a large grid through several steps at once.

    for step in range(steps):           for block in range(steps / depth):
        update(grid)                        for tile in tiles:  # Side by side.
                                                near = grid[tile, with a halo round it]
                                                for step in range(depth):
                                                    update(near)
                                                spare[tile] = near[without the halo]
                                            grid, spare = spare, grid

Each step spoils the outermost cells that were still right, so the halo is as wide as all the steps
of a block reach. Its cells are computed twice, but workgroups wait for each other only between
blocks. Each cell has the arithmetic that it had.
"""

from wgfuse.compiler.passes.teams.blocking.tiles import block_stencils

__all__ = ["block_stencils"]
