"""wgfuse's peers, as an expert in each would use it.

`searches` has the optimisers. The other modules have `acrobot-euler`. There, a contestant is a
function of the genes that yields (form, call) pairs. It first puts the genes on the GPU, in the
layout that suits the form. A call returns every row's score as a NumPy array.
"""
