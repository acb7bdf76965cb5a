"""axfold as an operator of PyTorch and JAX.

An array is *watched* if its framework must see what is done to it: it needs a gradient, or is
batched, traced or fake. A call that meets one is described by `entry`, as a `Call` of
`DeferredExpr`s, and handed to the framework's one operator as text. The `rules` make its
derivatives of further such calls, so those can be differentiated, batched and compiled in turn.
"""
