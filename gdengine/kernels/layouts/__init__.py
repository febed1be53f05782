"""Where a network's numbers lie in the workspace, and the programs that train it there.

Activations are (units, columns) matrices of vectors. The first row of every layer's input is all
ones, and the first row of its (inputs + 1, outputs) weights is the bias, so one product gives the
gradient of both. Each layout says what the lanes of a vector hold.
"""
