"""Builds the compiled kernel. Everything else is in pyproject.toml."""

from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

[kernel] = cythonize(
    Extension(
        "asyncmr.kernel.compiled.core",
        ["asyncmr/kernel/compiled/core.pyx"],
        depends=sorted(glob("asyncmr/kernel/compiled/*.pxi")),
        extra_compile_args=["-O3", "-g0"],
    )
)
# Without a compiler the install goes on, and the kernel's Python twin is used.
kernel.optional = True

setup(ext_modules=[kernel])
