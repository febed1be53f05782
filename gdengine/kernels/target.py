"""The processor that kernels are compiled for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    """A processor, as LLVM names it, and its vector registers."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    @classmethod
    def of(cls, triple: str, cpu: str, features: str) -> Target:
        """Describe a processor with the widest vectors that its features offer."""
        offered = features.split(",")
        if "+avx512f" in offered:
            return cls(triple, cpu, features, vector_bytes=64, registers=32)
        if "+avx2" in offered:
            return cls(triple, cpu, features, vector_bytes=32, registers=16)
        registers = 16 if triple.startswith("x86") else 32  # SSE, or NEON
        return cls(triple, cpu, features, vector_bytes=16, registers=registers)


@functools.cache
def host() -> Target:
    """Return the processor that this process runs on."""
    features = llvm.get_host_cpu_features().flatten()
    return Target.of(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
