"""FarmHash's Fingerprint64, by which TensorFlow hashes a category. predict.py uses it for a hashed column.

The constants and the one-letter names are FarmHash's. Its arithmetic is modulo 2^64. Python's integers do not overflow,
so a value is cut to 64 bits wherever its higher bits would matter.
"""

K0 = 0xC3A5C85C97CB3127
K1 = 0xB492B66FBE98F273
K2 = 0x9AE16A3B2F90404F
MASK = 2**64 - 1


def rotate(value: int, bits: int) -> int:
    """Rotates 64 bits to the right."""
    return ((value & MASK) >> bits | value << (64 - bits)) & MASK


def shift_mix(value: int) -> int:
    """Mixes the high bits into the low ones."""
    value &= MASK
    return value ^ (value >> 47)


def hash_pair(u: int, v: int, factor: int) -> int:
    """FarmHash's HashLen16."""
    a = shift_mix((u ^ v) * factor)
    b = shift_mix((v ^ a) * factor)
    return b * factor & MASK


def fetch(text: bytes, start: int, count: int = 8) -> int:
    """The little-endian integer at `start`, which counts from the end if it is negative."""
    return int.from_bytes(text[start:][:count], "little")


def weak_hash(text: bytes, start: int, a: int, b: int) -> tuple[int, int]:
    """FarmHash's WeakHashLen32WithSeeds, of the 32 bytes from `start`."""
    first = a + fetch(text, start)
    total = first + fetch(text, start + 8) + fetch(text, start + 16)
    last = fetch(text, start + 24)
    return total + last, rotate(b + first + last, 21) + rotate(total, 44) + first


def hash_short(text: bytes) -> int:
    """For up to 16 bytes."""
    size = len(text)
    factor = K2 + 2 * size
    if size == 0:
        return K2
    if size < 4:
        y = text[0] + (text[size // 2] << 8)
        z = size + (text[-1] << 2)
        return shift_mix((y * K2) ^ (z * K0)) * K2 & MASK
    if size < 8:
        return hash_pair(size + (fetch(text, 0, 4) << 3), fetch(text, -4, 4), factor)
    a = fetch(text, 0) + K2
    b = fetch(text, -8)
    return hash_pair(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)


def hash_medium(text: bytes) -> int:
    """For 17 to 64 bytes."""
    size = len(text)
    factor = K2 + 2 * size
    a = fetch(text, 0) * (K1 if size <= 32 else K2)
    b = fetch(text, 8)
    c = fetch(text, -8) * factor
    y = rotate(a + b, 43) + rotate(c, 30) + fetch(text, -16) * K2
    z = hash_pair(y, a + rotate(b + K2, 18) + c, factor)
    if size <= 32:
        return z
    e = fetch(text, 16) * factor
    f = fetch(text, 24)
    g = (y + fetch(text, -32)) * factor
    h = (z + fetch(text, -24)) * factor
    return hash_pair(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)


def hash_long(text: bytes) -> int:
    """For over 64 bytes, which are taken in blocks of 64. The last block may overlap the one before."""
    size = len(text)
    x = 81 * K2 + fetch(text, 0)
    y = 81 * K1 + 113
    z = shift_mix(y * K2 + 113) * K2
    v = (0, 0)
    w = (0, 0)
    factor = K1
    weight = 1
    last_start = size - 64
    for start in [*range(0, last_start, 64), last_start]:
        if start == last_start:
            factor = K1 + 2 * (z & 255)
            weight = 9
            rest = w[0] + (size - 1) % 64
            w = (v[0] + 2 * rest, w[1])
            v = (v[0] + rest, v[1])
        x = (rotate(x + y + v[0] + fetch(text, start + 8), 37) * factor) ^ (w[1] * weight)
        y = rotate(y + v[1] + fetch(text, start + 48), 42) * factor + v[0] * weight + fetch(text, start + 40)
        z = rotate(z + w[0], 33) * factor
        v = weak_hash(text, start, (v[1] * factor) & MASK, x + w[0])
        w = weak_hash(text, start + 32, (z + w[1]) & MASK, y + fetch(text, start + 16))
        x, z = z, x
    first = hash_pair(v[0], w[0], factor) + shift_mix(y) * K0 + z
    return hash_pair(first, hash_pair(v[1], w[1], factor) + x, factor)


def fingerprint(text: bytes) -> int:
    """The hash of `text`, from 0 to 2^64 - 1."""
    if len(text) <= 16:
        return hash_short(text)
    if len(text) <= 64:
        return hash_medium(text)
    return hash_long(text)
