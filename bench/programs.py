"""Native programs that time a user's own C++ functor beside a peer, and print their own figures."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Program:
    name: str
    peer: str

    def find(self) -> Path | None:
        """The build has its benchmarks' folder beside that of the Python package."""
        paths = (Path(folder).parent / "bench" / f"axfold_bench_{self.name}" for folder in sys.path)
        return next((path.resolve() for path in paths if path.is_file()), None)

    def run(self) -> dict[str, object]:
        """Prints its output, and gives its entry in the JSON."""
        if path := self.find():
            done = subprocess.run(
                [path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            output, failed = done.stdout, done.returncode != 0
        else:
            output, failed = "not built\n", True
        print(f"\n{self.name}{' failed' * failed}:\n{output}", flush=True)
        return {"name": self.name, "failed": failed, "output": output}


PROGRAMS = {"cpu": Program("custom_reducer", "eigen"), "cuda": Program("custom_functor", "cub")}
