"""Where NVIDIA's pip packages put the run-time compiler."""

import importlib.util
import os

# CUDA 13's packages share one directory; CUDA 12's have one each.
_SUBDIRECTORIES = ("cu13", "cuda_nvrtc")


def directories() -> list[bytes]:
    try:
        package = importlib.util.find_spec("nvidia")
    except ValueError:  # a stand-in without a spec has been put in sys.modules
        return []
    roots = (package and package.submodule_search_locations) or []
    paths = (os.path.join(root, name, "lib") for name in _SUBDIRECTORIES for root in roots)
    return [os.fsencode(path) for path in paths if os.path.isdir(path)]
