"""Registers the operator `axfold::call`. Import this before loading a saved program that has it.

Otherwise there is no need to: the first call that PyTorch watches does the same.
"""

from axfold._operators import torch_operator as _  # noqa: F401
