import gc
import signal
import sys

import pytest

from crawler.cli import main


@pytest.fixture
def run_main(cli_runner, monkeypatch, capsys):
    """Runs the command in this process, which is faster than a subprocess."""

    def run_with_arguments(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["crawler", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == code, output.err
        return output

    monkeypatch.chdir(cli_runner.directory)
    # main() must not change the signal handlers or the garbage collector of the test process.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    return run_with_arguments
