"""`uuid`: random ones, as text."""

from kvist.scripts.library import random


class _Uuid:
    version = 4

    def __init__(self, digits: str) -> None:
        self.hex, self.int, self.bytes = digits, int(digits, 16), bytes.fromhex(digits)

    def __str__(self) -> str:
        cuts = (0, 8), (8, 12), (12, 16), (16, 20), (20, 32)
        return "-".join([self.hex[start:end] for start, end in cuts])

    def __repr__(self) -> str:
        return f"UUID('{self}')"


def uuid4() -> _Uuid:
    """One digit gives the version, and two bits of another the variant."""
    digits = f"{random.fresh_bits():032x}"
    return _Uuid(f"{digits[:12]}4{digits[13:16]}{'89ab'[int(digits[16], 16) % 4]}{digits[17:]}")
