"""The package as a user meets it: built, installed outside the checkout, with no GPU driver."""

import json
import os
import re
import runpy
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support.gym_replay import mean_return
from support.language import save_reciter
from support.machines import NO_DRIVER

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_main_job_and_the_examples(tmp_path):
    def run(*command):
        environment = {**os.environ, **NO_DRIVER, "PYTHONPATH": ""}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    venv.create(tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    install = sys.executable, "-m", "pip", "--python", "env", "install", "--no-compile"
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(*install, wheel)
    assert any(tmp_path.glob("env/**/wgfuse/py.typed"))
    assert not any(tmp_path.glob("env/**/site-packages/numba"))
    refused = subprocess.run([scripts / "wgfuse", "chat", "a/b"], capture_output=True, text=True)
    assert refused.stderr.endswith('Run: pip install "wgfuse[llm]"\n')

    command = scripts / "python", "-c", "import wgfuse.torch"
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert refused.stderr.endswith('Run: pip install "wgfuse[torch]"\n')

    result = json.loads(run(scripts / "wgfuse", "evolve", "acrobot", "--json"))
    assert "LLVM" in result["device"]
    assert mean_return(result["x"]) >= -100

    printed = run(scripts / "python", ROOT / "examples" / "tracking.py")
    plain, fused, grid, evolved = map(float, re.findall(r": +([\d.]+\d)", printed))
    assert fused == pytest.approx(plain, abs=0.011)
    assert evolved < grid + 0.1
    assert "tracking_error" in (tmp_path / "tune.html").read_text(encoding="utf-8")

    # Without transformers, pip is free to choose other versions than the tests have.
    run(*install, f"{wheel}[llm]")
    assert not any(tmp_path.glob("env/**/site-packages/torch"))
    (folder := tmp_path / "model").mkdir()
    save_reciter(folder, lambda encode: [*encode("\n42"), 2])
    command = scripts / "wgfuse", "chat", folder, "--prompt", "What is it?"
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "42\n"


def test_the_readmes_example(tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WGFUSE_DEVICE", "gpu")
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    names = runpy.run_path("example.py")
    assert names["best"].fun < names["errors"].min() + 0.1
    assert Path("tune.html").exists()
