import subprocess
import sys
from zipfile import ZipFile

from tests.running import ROOT


def test_wheel_contains_every_package_file_and_runs_demo_and_report(cli_runner, tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    [wheel_path] = tmp_path.glob("title_crawler-*.whl")
    with ZipFile(wheel_path) as wheel:
        wheel.extractall(tmp_path)
        actual = {name for name in wheel.namelist() if name.startswith("crawler/")}
    expected = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "crawler").rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert actual == expected
    # The working directory is first on sys.path, so these commands run the wheel's copy.
    assert "11 titles" in cli_runner.run("demo").stderr
    cli_runner.run("report", "output/demo.jsonl")
    assert "<html" in (tmp_path / "output" / "demo.html").read_text("utf-8")
