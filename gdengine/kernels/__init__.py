"""The compiled part of the engine.

`loops` holds the Numba kernels that walk epochs, batches and chunks of rows. For each chunk they
run a `program`: a list of calls to vector routines, which `layouts` puts together for a network.
The routines (`products`, `activations`, `losses`, `optimizers`, `rows`) are written once with the
types of `vector`, for any dtype, vector width and layout. `machine_code` compiles and caches both.
"""
