"""Wavefronts: has a team fill a table along its diagonals, by tiling and skewing a recurrence.

    for i in range(n):                  for step in range(n + strips - 1):
        for j in range(m):                  for strip in range(strips):  # Side by side.
            cell(i, j)                          i = step - strip
                                                if 0 <= i < n:
                                                    for j in columns_of(strip):
                                                        cell(i, j)

Each cell has the arithmetic that it had. A strip keeps its own part of the rows that contraction
has left, in what will be a lane's registers, and passes the cells at its edge to the next strip.
"""

from wgfuse.compiler.passes.teams.wavefronts.choice import form_wavefronts

__all__ = ["form_wavefronts"]
