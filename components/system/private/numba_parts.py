"""Numba's `_nrt` option, and machine instructions written with its code generator."""

import platform
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles once for each machine, and releases the GIL.

    Callers allocate every array, which lets the loops run without reference counts. Numba's cache watches only the
    file that holds a kernel: after editing one that other files call, run `make clean`.
    """
    return numba.njit(cache=True, nogil=True, _nrt=False)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that is small and hot enough to become part of each kernel that calls it."""
    return numba.njit(cache=True, nogil=True, _nrt=False, forceinline=True)(function)


def _word_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    struct = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for reach in (0, 7):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(reach)), struct.nitems)
    return builder.bitcast(builder.gep(struct.data, [index]), ir.IntType(64).as_pointer())


@intrinsic
def load8(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes at `array[index]`, as a little-endian word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_word_address(context, builder, signature.args[0], *args), align=1)

    return types.uint64(array, types.int64), generate


@intrinsic
def store8(_: Any, array: Any, index: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _word_address(context, builder, signature.args[0], *args[:2]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.uint64), generate


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(32)), ir.IntType(64))

    return types.uint64(types.float32), generate


@intrinsic
def double_bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.uint64(types.float64), generate


@intrinsic
def bits_float(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(32)), ir.FloatType())

    return types.float32(types.uint64), generate


HAS_CRC_INSTRUCTION = (
    platform.machine() in ("x86_64", "AMD64")
    and numba.config.CPU_NAME is None
    and bool(binding.get_host_cpu_features().get("sse4.2"))
)


@intrinsic
def crc_instruction(_: Any, crc: Any, word: Any) -> Any:
    """Advances a CRC-32C by eight bytes. Call it only where `HAS_CRC_INSTRUCTION`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not HAS_CRC_INSTRUCTION:
            return args[0]
        long = ir.IntType(64)
        name = "llvm.x86.sse42.crc32.64.64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(long, [long] * 2), name), args
        )

    return types.uint64(types.uint64, types.uint64), generate
