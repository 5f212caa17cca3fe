"""`acrobot-euler` as an expert in each framework would write it.

A contestant is a function of the genes that yields (name, call) pairs. The genes are already on the GPU, in the
layout that suits the form, and a call returns every row's score as a NumPy array.
"""
