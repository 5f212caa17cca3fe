"""Functions that use the language as people do, each with rows to run it on."""

from support.programs import basics, iterators, lists, objects, series, shapes  # noqa: F401
from support.programs.cases import CASES

__all__ = ["CASES"]
