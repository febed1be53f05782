"""Treating denormal numbers as zero while a kernel runs: one would slow its whole vector."""

from llvmlite import ir

from gdengine.kernels.vector import INT32, INT64, Code, Value, call

X86_FLUSH = 0x8040  # MXCSR: flush to zero, and denormals are zero
ARM_FLUSH = 1 << 24  # FPCR: flush to zero


def flush(code: Code, saved: Value) -> None:
    """Switch this thread to flushing, and leave its former mode at address `saved`."""
    builder, triple = code.builder, code.format.target.triple
    if triple.startswith("x86"):
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), saved.raw)
        _set_mode(code, builder.or_(code.load(saved, INT32).raw, INT32(X86_FLUSH)))
    elif triple.startswith(("aarch64", "arm64")):
        mode = call(builder, "llvm.aarch64.get.fpcr", INT64)
        code.store(saved, mode)
        _set_mode(code, builder.or_(mode.raw, INT64(ARM_FLUSH)))


def restore(code: Code, saved: Value) -> None:
    """Go back to the mode that `flush` found."""
    triple = code.format.target.triple
    if triple.startswith(("x86", "aarch64", "arm64")):
        _set_mode(code, code.load(saved, INT32 if triple.startswith("x86") else INT64).raw)


def _set_mode(code: Code, mode: ir.Value) -> None:
    if mode.type == INT32:
        slot = code.builder.alloca(INT32)
        code.builder.store(mode, slot)
        call(code.builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    else:
        call(code.builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)
