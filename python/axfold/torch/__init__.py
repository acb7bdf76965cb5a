"""`reproducible()`, which runs PyTorch's own operators on axfold.

Importing this also registers the operator `axfold::call`, as loading a saved program needs.
"""

from axfold._operators import torch_operator as _  # noqa: F401
from axfold.torch._mode import reproducible

__all__ = ["reproducible"]
