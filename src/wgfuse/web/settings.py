"""What the visitor of an exported search may change, and where each such number goes."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.core.formula import Formula
from wgfuse.core.random import Random
from wgfuse.evolve.problem import MAX_GENERATIONS, Limits, Problem
from wgfuse.evolve.search import SearchProgram
from wgfuse.fusion.builder import ProgramBuilder

MAX_ARGUMENTS = 64  # Any further numbers keep their values.

Field = dict[str, Any]  # It matches the type `Field` of the page's scripts.

_LABELS = {"population": "Population", "generations": "Generations", "seed": "Seed"}


class _OpenSeed(Random):
    """A `Random` whose key the page works out from its field for the seed."""

    @property
    def key(self) -> Any:
        return tuple(map(Formula, super().key, ("seed low", "seed high")))


def left_open(problem: Problem) -> Problem:
    """The same problem, with formulas for the population and the seed, which a visitor may change.

    The objective's defaults that are numbers become arguments, so that they can be changed too.
    """
    return dataclasses.replace(
        problem,
        population=cast(int, Formula(problem.population, "population")),
        random=_OpenSeed(problem.random.seed),
        keywords=_signature(problem)[1],
    )


def search_fields(problem: Problem, limits: Limits) -> list[Field]:
    """The fields for the search's own settings."""
    sizes = problem.population_range
    return [
        _field("population", _LABELS["population"], "int", problem.population, *sizes),
        _field(
            "generations", _LABELS["generations"], "int", limits.generations, 1, MAX_GENERATIONS
        ),
        _field("seed", _LABELS["seed"], "seed", problem.random.seed),
    ]


def argument_fields(
    problem: Problem, plan: SearchProgram, *builders: ProgramBuilder
) -> list[Field]:
    """A field for each number in the arguments, with its place and dtype in their buffer.

    The search's builder must come first. A `Random` that has the search's own seed gets no field
    of its own, and follows that seed.
    """
    value_of, (args, keywords) = builders[0].user.value_of, plan.arguments
    named = [*zip(_signature(problem)[0], dict(args.items).values(), strict=True), *keywords.items]
    fixed = {word for builder in builders for word in builder.specialised}
    fields: dict[inputs.Word, Field] = {}
    for label, words in (leaf for name, item in named for leaf in _leaves(str(name), item)):
        values: list[Any] = [np.asarray(value_of(word)).item() for word in words]
        label += " (argument)" * (label in _LABELS.values())
        key, stored, given = f"argument {words[0].index}", words[0].stored, value_of(words[0])
        if len(words) == 2:
            seed = values[0] | values[1] << 32
            key = "seed" if seed == problem.random.seed else key
            field = _field(key, f"Seed of {label}", "seed", seed)
        elif isinstance(values[0], bool):
            field = _field(key, label, "bool", values[0])
        elif stored.kind == "f":
            field = _field(key, label, "float", values[0])
        elif stored.itemsize == 8:
            field = _field(key, label, "long", values[0])
        else:
            span = np.iinfo(given.dtype if isinstance(given, np.integer) else stored)
            field = _field(key, label, "int", values[0], span.min, span.max)
        indices = [word.index for word in words]
        place = {"words": indices, "dtype": stored.name, "fixed": not fixed.isdisjoint(words)}
        if len(words) == 2 or len(fields) < MAX_ARGUMENTS:
            fields.setdefault(words[0], field | place)
    return list(fields.values())


def _field(key: str, label: str, kind: str, value: Any, *limits: int) -> Field:
    """The value is text, as JSON has no infinity and JavaScript would round a seed."""
    text = str(value).lower() if kind == "bool" or not math.isfinite(value) else repr(value)
    return {"key": key, "label": label, "kind": kind, "value": text, "limits": limits}


def _leaves(name: str, item: inputs.Input) -> Iterator[tuple[str, list[inputs.Word]]]:
    """The numbers in an argument, by their paths. A `Random` has two words."""
    if isinstance(item, inputs.Word):
        yield name, [item]
    elif isinstance(item, inputs.Computed) and isinstance(key := item.args[0], inputs.Group):
        yield name, [cast(inputs.Word, word) for _, word in key.items]
    elif isinstance(item, inputs.Group) and not issubclass(item.cls, Surrogate):
        fields = getattr(item.cls, "_fields", None)
        indexed = not fields and issubclass(item.cls, tuple | list | dict)
        for key_, member in item.items:
            step = f"[{key_!r}]" if indexed else f".{fields[key_] if fields else key_}"
            yield from _leaves(name + step, member)


def _signature(problem: Problem) -> tuple[list[str], dict[str, Any]]:
    """The names of `args`, and the objective's other parameters that default to a number."""
    names = [f"args[{i}]" for i in range(len(problem.args))]
    try:
        signature = inspect.signature(problem.objective)
        given = signature.bind(None, *names).arguments
    except (TypeError, ValueError):  # The compiler reports that more clearly.
        return names, {}
    known = {value: name for name, value in given.items() if isinstance(value, str)}
    defaults = {
        name: each.default
        for name, each in signature.parameters.items()
        if name not in given
        and each.kind is not each.POSITIONAL_ONLY
        and isinstance(each.default, int | float | np.integer | np.floating)
    }
    return [known.get(name, name) for name in names], defaults
