"""`wgfuse export`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Unpack

import typer

import wgfuse
from wgfuse.cli import backtest, language_models, objectives, options
from wgfuse.cli.bounds import parse_start
from wgfuse.cli.objectives import OnFault
from wgfuse.cli.terminal import JsonOption, plain_errors, print_json, results, was_given
from wgfuse.core.files import expanded
from wgfuse.core.keywords import spelt_out
from wgfuse.evolve.problem import limits_of
from wgfuse.web.model_files import FOLDER
from wgfuse.workloads.backtest import for_export
from wgfuse.workloads.backtest.evolving import GENERATIONS, SPLIT
from wgfuse.workloads.backtest.strategy import FEE
from wgfuse.workloads.tasks import TASKS

_SEARCH = *options.SearchFlags.__annotations__, "hub", "title"
_READING = "dayfirst", "decimal", "sheet", "encoding"
# The options that each kind of page takes.
_OPTIONS = {
    "a search": {*_SEARCH, "dimensions", "bounds", "x0", "maximize", "on_fault", "trace"},
    "the backtest": {*_SEARCH, *_READING, "prices", "split", "fee"},
    "a language model": {"quantize", "cache", "context", "revision", "system"}
    | {"max_tokens", *language_models.SAMPLING},
    "the runner": set(),
}


@spelt_out()
def export(
    ctx: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            help=f"FILE.py:FUNCTION, a task ({', '.join(TASKS)}), backtest, a language model, or "
            "runner, for the ES module alone."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="The page, or a language model's folder.", show_default="NAME.html"),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The heading of a search's page.")] = None,
    as_json: JsonOption = False,
    hub: Annotated[
        str | None, options.islands_option("Where the page offers to open a room.", metavar="URL")
    ] = None,
    dimensions: objectives.Dimensions = None,
    bounds: objectives.Bounds = None,
    x0: objectives.Start = None,
    maximize: objectives.Maximize = False,
    on_fault: objectives.Faults = OnFault.RAISE,
    trace: Annotated[
        str | None, objectives.own("A function in the same file, which says what to draw.")
    ] = None,
    prices: Annotated[
        list[Path] | None, backtest.reading("A file for the backtest. It may be repeated.")
    ] = None,
    split: backtest.Split = str(SPLIT),
    fee: backtest.Fee = FEE,
    dayfirst: backtest.DayFirst = None,
    decimal: backtest.Decimal = None,
    sheet: backtest.Sheet = None,
    encoding: backtest.Encoding = None,
    quantize: language_models.Quantize = None,
    cache: language_models.Cache = "f16",
    context: language_models.Context = None,
    revision: language_models.Revision = None,
    system: language_models.System = None,
    max_tokens: language_models.MaxTokens = None,
    temperature: language_models.Temperature = None,
    top_k: language_models.TopK = None,
    top_p: language_models.TopP = None,
    repetition_penalty: language_models.RepetitionPenalty = None,
    presence_penalty: language_models.PresencePenalty = None,
    frequency_penalty: language_models.FrequencyPenalty = None,
    **flags: Unpack[options.SearchFlags],
) -> None:
    """Write a search or a language model as a web page, which runs on its visitor's GPU."""
    given = {**locals(), **flags}
    with plain_errors():
        out = out and expanded(out)
        kind = _kind_of(name, out)
        for option in sorted(set().union(*_OPTIONS.values()) - _OPTIONS[kind]):
            if was_given(ctx, option):
                raise ValueError(f"--{option.replace('_', '-')} is not an option for {kind}.")
        file, function = objectives.file_and_function(name)
        if kind == "a language model":
            if out is None:
                raise ValueError("Say which folder to write the model's page in, with --out.")
            wgfuse.export_model(out, name, **{key: given[key] for key in _OPTIONS[kind]})
            server = f"python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(out))}"
            advice = f"Put it on any file host with HTTPS, or try it here with: {server}"
        elif kind == "the runner":
            wgfuse.export_runner(out := out or Path("runner.js"))
            advice = "Import it in a page of your own."
        else:
            options.check_outputs(out := out or Path(f"{function}.html"), None, file, *prices or ())
            if given["out"] and not out.suffix:
                raise ValueError(f"A search is one page. Give it a name such as {out}.html.")
            wgfuse.export(out, **_search(kind, given))
            advice = "Open it in a browser."
        written = [out / "index.html", *(out / FOLDER).iterdir()] if out.is_dir() else [out]
        size = sum(path.stat().st_size for path in written)
    if as_json:
        print_json({"path": str(out), "bytes": size})
    else:
        text = f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{size / 1e3:,.0f} kB"
        results.print(f"Wrote {out} ({text}). {advice}", soft_wrap=True)


def _kind_of(name: str, out: Path | None) -> str:
    if name in ("backtest", "runner"):
        return f"the {name}"
    if name in TASKS or re.search(r"\.py(:[^:]*)?$", name):
        return "a search"
    if not re.match(r"\w.*/", name) and not expanded(name.partition(":")[0]).exists():
        raise ValueError(
            f"There is no task, file or folder {name!r}. The tasks are: {', '.join(TASKS)}, "
            "backtest. Or give FILE.py:FUNCTION, or a language model such as OWNER/NAME."
        )
    if out and out.suffix.lower() in (".htm", ".html"):
        raise ValueError(
            f"{name} is taken for a language model, which needs a folder and not one page. Give "
            "--out a folder. A function of your own is named as FILE.py:FUNCTION."
        )
    return "a language model"


def _search(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    """The keywords for `wgfuse.export`."""
    seed, chosen = given["seed"] or 0, {k: given[k] for k in _SEARCH if given[k] is not None}
    if kind == "the backtest":
        prices = backtest.prices_from(given["prices"], seed, **{k: given[k] for k in _READING})
        keywords, usual = for_export(prices, split=given["split"], fee=given["fee"]), GENERATIONS
    else:
        own = (given[key] for key in ("name", "dimensions", "bounds", "x0", "maximize", "trace"))
        task = objectives.task_for("export", *own)
        keywords, usual = task.for_export(seed), task.generations
        keywords["x0"] = parse_start(given["x0"]) if given["x0"] else None
        keywords["on_fault"] = given["on_fault"].value
    return {**keywords, **chosen, "seed": seed, "generations": limits_of(chosen, usual).generations}
