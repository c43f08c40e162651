"""The environment variables that tell numeric libraries how many threads to use."""

_THREAD_COUNTS = (
    "OMP_NUM_THREADS",  # Also Arrow's and PyTorch's.
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
)


def variables(cpus: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_COUNTS, str(cpus))
