"""FarmHash's Fingerprint64, by which TensorFlow hashes a category. predict.py uses it for a hashed column."""

K0, K1, K2, ALL = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 2**64 - 1


def turned(value: int, bits: int) -> int:
    return ((value & ALL) >> bits | value << 64 - bits) & ALL


def mixed(value: int) -> int:
    return (value & ALL) ^ (value & ALL) >> 47


def joined(one: int, other: int, factor: int) -> int:
    return mixed((other ^ mixed((one ^ other) * factor)) * factor) * factor & ALL


def fingerprint(text: bytes) -> int:
    size, factor = len(text), K2 + 2 * len(text)

    def word(at: int, count: int = 8) -> int:
        return int.from_bytes(text[at:][:count], "little")

    def absorbed(at: int, one: int, other: int) -> tuple[int, int]:
        first = one + word(at)
        total = first + word(at + 8) + word(at + 16)
        return total + word(at + 24), turned(other + first + word(at + 24), 21) + turned(total, 44) + first

    if size < 4:
        return mixed((text[0] + (text[size // 2] << 8)) * K2 ^ (size + (text[-1] << 2)) * K0) * K2 & ALL if text else K2
    if size < 8:
        return joined(size + (word(0, 4) << 3), word(-4, 4), factor)
    if size <= 16:
        a, b = word(0) + K2, word(-8)
        return joined(turned(b, 37) * factor + a, (turned(a, 25) + b) * factor, factor)
    if size <= 64:
        a, b, c = word(0) * (K1 if size <= 32 else K2), word(8), word(-8) * factor
        y = turned(a + b, 43) + turned(c, 30) + word(-16) * K2
        z = joined(y, a + turned(b + K2, 18) + c, factor)
        if size <= 32:
            return z
        e, f, g, h = word(16) * factor, word(24), (y + word(-32)) * factor, (z + word(-24)) * factor
        return joined(turned(e + f, 43) + turned(g, 30) + h, e + turned(f + a, 18) + g, factor)
    x, y, v, w, factor, nine = 81 * K2 + word(0), 81 * K1 + 113, (0, 0), (0, 0), K1, 1
    z = mixed(y * K2 + 113) * K2
    for block, at in enumerate([*range(0, size - 64, 64), size - 64]):
        if block == (size - 1) // 64:  # The last 64 bytes, which may overlap those before.
            factor, nine, rest = K1 + 2 * (z & 255), 9, w[0] + (size - 1) % 64
            v, w = (v[0] + rest, v[1]), (v[0] + 2 * rest, w[1])
        x = turned(x + y + v[0] + word(at + 8), 37) * factor ^ w[1] * nine
        y = turned(y + v[1] + word(at + 48), 42) * factor + v[0] * nine + word(at + 40)
        z = turned(z + w[0], 33) * factor
        v, w = absorbed(at, v[1] * factor & ALL, x + w[0]), absorbed(at + 32, z + w[1] & ALL, y + word(at + 16))
        x, z = z, x
    return joined(joined(v[0], w[0], factor) + mixed(y) * K0 + z, joined(v[1], w[1], factor) + x, factor)
