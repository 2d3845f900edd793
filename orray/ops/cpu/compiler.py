"""Compiles a kernel for this processor when it is first called, and runs it on torch's own threads.

LLVM takes hundredths of a second for one, where numba takes seconds, and its threads would be a second pool.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from llvmlite import binding as llvm
from llvmlite import ir
from torch import Tensor

from orray.ops.cpu.language import INTEGER, LANES, POINTER, STORED, Array, Code, Value

WORTH_A_CALL = 2**16  # Elements. Torch has finished with fewer before a kernel has started.
IS_AVX2 = torch.backends.cpu.get_cpu_capability() == "AVX2"  # And nothing wider.

_openmp = ctypes.CDLL(torch._C.__file__)  # Finds the symbols of whichever runtime torch is linked to.
_openmp.GOMP_parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint


def can_take(maps: Tensor) -> bool:
    """Whether kernels can take these (N, C, ...)."""
    is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not is_recorded and maps.is_cpu and maps.dtype in STORED and maps.shape[1] % LANES == 0


def suits(maps: Tensor) -> bool:
    """Whether a kernel that only passes over them gains by it."""
    return can_take(maps) and maps.numel() >= WORTH_A_CALL


class _Slot(NamedTuple):
    """All that a compiled kernel knows of a tensor."""

    dtype: torch.dtype
    ndim: int


@dataclass(frozen=True)
class Kernel:
    """Decorates `function(code, *arguments)`. Tensors reach it as `Array`s, and all else as constants."""

    function: Callable[..., None]

    def __call__(self, *arguments: Any) -> None:
        table, known = [], list(arguments)
        for number, tensor in enumerate(arguments):
            if isinstance(tensor, Tensor):
                *lengths, channels = tensor.shape
                assert tensor.is_cpu and tensor.is_contiguous() and channels % LANES == 0
                table += [tensor.data_ptr(), *lengths, channels // LANES]
                known[number] = _Slot(tensor.dtype, tensor.ndim)
        _engine, address = _compile(self.function, *known)
        _openmp.GOMP_parallel(address, (ctypes.c_int64 * len(table))(*table), torch.get_num_threads(), 0)


@cache
def _compile(function: Callable[..., None], *known: Any) -> tuple[Any, int]:
    """The owner of the machine code, and its address."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()  # Tuning for the model as well spills registers.
    machine = llvm.Target.from_default_triple().create_target_machine(features=features, jit=True)
    module = llvm.parse_assembly(str(_trace(function, known)), llvm.create_context())
    passes = llvm.create_new_module_pass_manager()  # The full pipeline takes as long again, and gains 2%.
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine, engine.get_function_address("kernel")


def _trace(function: Callable[..., None], known: tuple[Any, ...]) -> ir.Module:
    """A function of one table, which holds each tensor's address and then its shape."""
    module = ir.Module()
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER]), "kernel")
    builder = ir.IRBuilder(kernel.append_basic_block())
    cells = (builder.gep(kernel.args[0], [INTEGER(cell)], source_etype=INTEGER) for cell in range(2**16))

    def array(slot: _Slot) -> Array:
        start = builder.load(next(cells), typ=POINTER)
        shape = [Value(builder, builder.load(next(cells), typ=INTEGER)) for _ in range(slot.ndim)]
        return Array(builder, start, shape, slot.dtype)

    def ask(name: str) -> Value:
        llvm.add_symbol(name, ctypes.cast(_openmp[name], ctypes.c_void_p).value)
        answer = builder.call(ir.Function(module, ir.FunctionType(ir.IntType(32), []), name), [])
        return Value(builder, builder.zext(answer, INTEGER))

    code = Code(builder, ask("omp_get_thread_num"), ask("omp_get_num_threads"))
    function(code, *(array(each) if isinstance(each, _Slot) else each for each in known))
    builder.ret_void()
    return module
