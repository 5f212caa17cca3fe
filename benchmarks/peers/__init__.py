"""`acrobot-euler` as an expert in each framework would write it.

A contestant is a function of the genes that yields (form, call) pairs. It first puts the genes on
the GPU, in the layout that suits the form. A call returns every row's score as a NumPy array.
"""
