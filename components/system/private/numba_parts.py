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
    """A decorator that compiles a function with Numba, once for each machine. The result releases the GIL.

    Callers allocate every array, which lets the loops run without reference counts. Numba's cache watches only the
    file that holds a kernel: after editing one that other files call, run `make clean`.
    """
    return numba.njit(cache=True, nogil=True, _nrt=False)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that is small and hot enough to become part of each kernel that calls it."""
    return numba.njit(cache=True, nogil=True, _nrt=False, forceinline=True, error_model="numpy")(function)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, kind: Any, size: int) -> Any:
    """A pointer of the LLVM type `kind` to `array[index]`. With bounds checks on, `size` bytes must fit there."""
    struct = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for reach in (0, size - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(reach)), struct.nitems)
    return builder.bitcast(builder.gep(struct.data, [index]), kind.as_pointer())


@intrinsic
def load8(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes at `array[index]`, as a little-endian word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature.args[0], args[0], args[1], ir.IntType(64), 8)
        return builder.load(address, align=1)

    return types.uint64(array, types.int64), generate


@intrinsic
def store8(_: Any, array: Any, index: Any, word: Any) -> Any:
    """Writes a word to the eight bytes at `array[index]`, little-endian."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature.args[0], args[0], args[1], ir.IntType(64), 8)
        builder.store(args[2], address, align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.uint64), generate


@intrinsic
def matches64(_: Any, array: Any, index: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes at `array[index]`, which says whether it is `byte`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), 64)
        lane_numbers = ir.VectorType(ir.IntType(32), 64)
        loaded = builder.load(_address(context, builder, signature.args[0], args[0], args[1], block, 64), align=1)
        first = builder.insert_element(block(None), builder.trunc(args[2], ir.IntType(8)), ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, lane_numbers(None))  # Lane 0, in every lane.
        return builder.bitcast(builder.icmp_unsigned("==", loaded, wanted), ir.IntType(64))

    return types.uint64(array, types.int64, types.int64), generate


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """How many bits of a 64-bit word are set."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """The bits of a float32, in the lower half of a word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(32)), ir.IntType(64))

    return types.uint64(types.float32), generate


@intrinsic
def double_bits(_: Any, value: Any) -> Any:
    """The bits of a float64, as a word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.uint64(types.float64), generate


@intrinsic
def bits_float(_: Any, word: Any) -> Any:
    """The float32 whose bits are the lower half of a word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(32)), ir.FloatType())

    return types.float32(types.uint64), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """How many zero bits lie below the lowest set bit. 64 for a word of zeros."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    """How many zero bits lie above the highest set bit. 64 for a word of zeros."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctlz(args[0], cgutils.false_bit)


@intrinsic
def high_product(_: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of the product."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in args))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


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
