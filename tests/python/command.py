"""Runs the `axfold` command within the test's process, which is quick, or as a process."""

import json
import subprocess
import sys

from axfold._cli import main


class Command:
    def __init__(self, capfd):
        self.capfd = capfd

    def run(self, *arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *self.capfd.readouterr()

    def output(self, *arguments):
        status, out, err = self.run(*arguments)
        assert (status, err) == (0, "")
        return out

    def arrays(self, *arguments):
        """Each array's JSON record, by name."""

        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        document = json.loads(self.output(*arguments, "--json"), parse_constant=refuse)
        return {array.pop("name"): array for array in document["arrays"]}

    def error(self, *arguments, status=1):
        """The one line that a failing run prints."""
        got, out, err = self.run(*arguments)
        assert (got, out) == (status, "")
        assert err.startswith("axfold: ")
        assert err.endswith("\n")
        assert err[:-1].isprintable()
        return err


def start(*arguments, prelude=None, **options):
    """Start `python -m axfold`; a prelude is Python code that runs first."""
    entry = ["-m", "axfold"]
    if prelude:
        entry = ["-c", f"{prelude}\nimport runpy; runpy.run_module('axfold', run_name='__main__')"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([sys.executable, *entry, *map(str, arguments)], **options)


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err
