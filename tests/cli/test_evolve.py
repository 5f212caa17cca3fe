import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.commands import error_of, json_of, run
from support.searches import each_method

import wgfuse

MODEL = """
import math
from neighbour import CENTRE

print("This is not part of the result.")

def bowl(x, lift=1.0):
    return (x[0] - CENTRE) ** 2 + (x[1] + 2) ** 2 + lift

def named(p, rng):
    return -((p["n"] - 3) ** 2) - math.log(p["rate"] / 0.01) ** 2 + rng.normal(0, 0.01)

def fragile(x):
    return 10 // int(x[0])

def hopeless(x):
    return math.nan

def needy(x, data):
    return x[0]

if __name__ == "__main__":
    raise SystemExit("It was run as a script.")
"""
SMALL = "--population", 32, "--generations", 60


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("work").mkdir()
    Path("work/model.py").write_text(MODEL)
    Path("work/neighbour.py").write_text("CENTRE = 1.5")
    Path("broken.py").write_text("import math\nx = math.tau()\n")


@pytest.mark.parametrize(
    "bounds",
    [
        "--bounds -5:5 -5:5",
        "--bounds -5:5,-5:5",
        "--bounds=-5:5x2",
        "--bounds -5,5 --bounds -5,5",
        "--bounds [(-5, 5), (-5, 5)]",
        "--bounds 0: :0 --x0 1 -1",
        "--x0 -1,1",
    ],
)
def test_ways_to_give_bounds(bounds):
    result = json_of("evolve", "work/model.py:bowl", *bounds.split(), *SMALL)
    assert result["x"] == pytest.approx([1.5, -2], abs=0.01)


@pytest.mark.thorough
def test_names_kinds_and_noise():
    bounds = "--bounds", "n=1:9:int", "rate=1e-5:1:log"
    result = json_of("evolve", *bounds, "work/model.py:named", "--maximize", *SMALL)
    assert result["x"] == pytest.approx({"n": 3, "rate": 0.01}, rel=0.01)
    assert (
        "At          n=3, rate=0.0"
        in run("evolve", "work/model.py:named", *bounds, "--maximize", *SMALL).stdout
    )


@each_method(quick=["de"])
def test_files_and_resuming(method):
    search = "evolve", "sphere", "--dimensions", 3, "--method", method, "--population", 16
    json_of(*search, "--generations", 10, "--checkpoint", "run.npz")
    files = "--checkpoint", "run.npz", "--out", "best.json", "--plot", "best.svg"
    result = json_of(*search, "--generations", 20, *files)
    assert result == json_of(*search, "--generations", 20)
    assert result == wgfuse.Result.load("best.json").to_json()
    assert (result["method"], len(result["x"])) == (method, 3)
    assert "<svg" in Path("best.svg").read_text(encoding="utf-8")
    assert "It differs in the objective" in error_of("evolve", "rastrigin", *search[2:], *files)


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--time-limit", 0.2, "Reached the time limit of 0.2 s."),
        ("--target", 1.01, "Reached the target of 1.01."),
        ("--patience", 5, "Stagnated: no gain in 5 generations."),
    ],
)
def test_stopping(flag, value, message):
    done = run("evolve", "work/model.py:bowl", "--bounds", "-5:5x2", flag, value)
    assert message in done.stdout


def test_faults_and_hopeless_searches():
    search = "evolve", "work/model.py:fragile", "--bounds", "0:5", *SMALL
    message = error_of(*search)
    assert message.startswith("Error: ZeroDivisionError: integer division or modulo by zero (gen")
    assert "10 // int(x[0])" in message and "--on-fault infeasible" in message
    assert json_of(*search, "--on-fault", "infeasible")["fun"] == 2
    done = run("evolve", "work/model.py:hopeless", "--bounds", "0:5", *SMALL)
    assert done.exit_code == 1 and "Every score was NaN" in done.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("none.py:f --bounds 0:1", "There is no file none.py."),
        ("work/model.py:f --bounds 0:1", "has no function `f`. Its functions are: bowl, named,"),
        ("work/model.py --bounds 0:1", "Say which, as work/model.py:FUNCTION"),
        ("broken.py:f --bounds 0:1", "line 2, in <module>\n    x = math.tau()"),
        ("work/model.py:needy --bounds 0:1", "needs an argument `data`"),
        ("work/model.py:bowl", "Say where to search"),
        ("work/model.py", "as in: wgfuse evolve work/model.py:FUNCTION --bounds"),
        ("work/model:bowl --bounds 0:1", "as in work/model.py:FUNCTION."),
        ("bowl --bounds 0:1", "of your own is named as FILE.py:FUNCTION."),
        ("work/model.py:bowl --bounds 0:a", "It cannot read '0:a'"),
        ("work/model.py:bowl --bounds 1:0", "parameter 0 have low above high"),
        ("work/model.py:bowl --bounds a=0:1 0:1", "a name of its own"),
        ("work/model.py:bowl --bounds [(0,1)", "is not one"),
        ("work/model.py:bowl --bounds 0:1 --out work/model.py", "--out would overwrite"),
        ("sphere --out none/a.json", "none/a.json: No such file or directory."),
        ("sphere --plot a.txt", "must end in one of .png"),
        ("sphere --checkpoint broken.py", "broken.py is not a wgfuse checkpoint"),
        ("sphere --method adam", '`method` must be "de", "snes", "cma" or "ga"'),
        ("sphere --maximize", "A task has its direction"),
        ("acrobot --dimensions 3", "Only the test functions take dimensions"),
        ("acrobot --bounds 0:1", "acrobot has 163 genes"),
        ("rosenbrock --bounds 0:1", "Dimensions must be from 2"),
    ],
)
def test_a_mistake_gets_one_clear_message(args, message):
    assert message in error_of("evolve", *args.split())


def test_dimensions_that_the_bounds_overrule_are_not_passed_over_in_silence():
    search = "sphere --dimensions 30 --bounds -1:1x3 --population 16 --generations 1 --json"
    assert "is 30, but --bounds gives 3" in run("evolve", *search.split()).stderr


@pytest.mark.thorough
def test_ctrl_c_gives_the_best_so_far_and_keeps_it():
    flags = "--generations 9999999 --checkpoint run.npz --out best.json --json --device gpu"
    with subprocess.Popen(
        [sys.executable, "-m", "wgfuse", "evolve", "sphere", *flags.split()],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while child.poll() is None and not Path("run.npz").exists():
            time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        result = json.load(child.stdout)
    assert result["message"].startswith("Interrupted")
    assert wgfuse.Result.load("best.json").to_json() == result
    assert (
        json_of("evolve", "sphere", "--generations", 1, "--checkpoint", "run.npz")["x"]
        == result["x"]
    )


@pytest.mark.thorough
def test_a_checkpoint_gives_the_flags_that_are_left_out():
    task, flags = ("evolve", "cartpole"), ("--method", "snes", "--population", 8, "--seed", 5)
    json_of(*task, *flags, "--generations", 2, "--checkpoint", "run.npz")
    resumed = json_of(*task, "--generations", 4, "--checkpoint", "run.npz")
    assert resumed == json_of(*task, *flags, "--generations", 4)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["rastrigin", "griewank"])
def test_the_default_generations_solve_a_function_with_many_minima(name):
    assert json_of("evolve", name, "--target", 1e-3)["success"]


def test_a_function_of_ones_own_is_in_float64_and_every_digit_is_shown():
    search = "evolve", "work/model.py:bowl", "--bounds", "-5:5x2", *SMALL
    result, summary = json_of(*search), run(*search).stdout
    assert result["dtype"] == "float64" and str(result["x"]) in summary and "in float64" in summary
    assert json_of(*search, "--dtype", "float32")["dtype"] == "float32"


def test_a_task_is_in_float32_unless_a_flag_or_its_checkpoint_says_otherwise():
    search, kept = ("evolve", "sphere", "--population", 16), ("--checkpoint", "run.npz")
    assert json_of(*search, "--generations", 2)["dtype"] == "float32"
    json_of(*search, "--generations", 2, "--dtype", "float64", *kept)
    assert "pass --dtype float64" in error_of(*search, "--dtype", "float32", *kept)
    resumed = json_of(*search, "--generations", 4, *kept)
    assert resumed == json_of(*search, "--generations", 4, "--dtype", "float64")


def test_a_tolerance_ends_the_search():
    assert json_of("evolve", "sphere", "--tol", 1000)["nit"] == 51


def test_a_warning_is_one_plain_line():
    search = "evolve", "work/model.py:bowl", "--bounds", "1.7e9:1700000060", "0:1", *SMALL
    assert "Warning" not in run(*search).stderr
    done = run(*search, "--dtype", "float32")
    assert done.exit_code == 0
    assert "\nWarning: There are few float32 values between the bounds" in done.stderr
