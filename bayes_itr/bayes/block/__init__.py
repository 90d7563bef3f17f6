"""The block sampler: a Gibbs kernel in numba for the same posterior that NUTS samples."""
