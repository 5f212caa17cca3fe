"""Array contraction: keeps only the rows of a table that are still to be read.

A loop that works down a table often touches only the rows next to its counter, and what follows
it reads only the last ones. A window of those rows then takes the table's place:

    D = np.zeros((n + 1, m))                    previous = row 0, as it was set
    D[:, 0] = np.arange(n + 1)                  for i in range(n):
    for i in range(n):                              current = row i + 1, as it was set
        D[i + 1, 1:] = f(D[i])                      current[1:] = f(previous)
    return D[n, -1]                                 previous[:] = current
                                                return previous[-1]

A row is a slice along whichever axis the loop moves on. Every check stays where it was.
"""

from wgfuse.compiler.passes.common.contraction.rewriting import contract_tables

__all__ = ["contract_tables"]
