"""Runs a kernel's IR in Python, as it stands before or after any pass.

This is the IR's meaning in executable form, and lets the tests check a pass with no driver. It is
stricter than a device. Where the IR promises nothing, as for memory that was never written, it
gives junk, so that a pass which relies on one driver's habits gives a wrong answer here.
"""

from wgfuse.compiler.ir.interpreter.rows import Interpreter
from wgfuse.compiler.ir.interpreter.thread import UndefinedBehaviour

__all__ = ["Interpreter", "UndefinedBehaviour"]
