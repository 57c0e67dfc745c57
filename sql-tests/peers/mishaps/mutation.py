"""Seeded damage to valid input, which keeps it near enough to valid to get deep into a parser."""

import io
import random
import zipfile
from collections.abc import Sequence
from typing import TypeVar

Piece = TypeVar("Piece")

NUMBERS = [
    "0",
    "-1",
    "255",
    "65536",
    "2147483648",
    "9223372036854775807",
    "1e999",
    "9" * 40,
    "0." + "0" * 60 + "1",
]
BYTES = [
    *(number.encode() for number in NUMBERS),
    *(bytes([byte]) for byte in b"\0\t\n\r \"',.:;-[]{}\\<>&\x7f\x80\xc3\xff"),
    *(text.encode() for text in ["é", "😀", "\ufeff", "\\ud800", "null", "NaN", "0000-00-00", "24:60:61"]),
    b"\xff\xfe",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
]


def mutated(chance: random.Random, pieces: Sequence[Piece], extras: Sequence[Sequence[Piece]]) -> list[Piece]:
    """After a few edits, each of which drops, repeats, moves, overwrites or adds a short run of pieces."""
    result = list(pieces)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, other = chance.randint(0, len(result)), chance.randint(0, len(result))
        length, extra = chance.choice([1, 1, 1, 2, 4, 16]), chance.choice(extras)
        match chance.randrange(8):
            case 0:
                del result[at : at + length]
            case 1:
                result[at:at] = result[at : at + length] * chance.choice([1, 2, 50])
            case 2:
                result[at : at + length] = result[other : other + length]
            case 3:
                del result[max(at, other) :]
            case 4 | 5:
                result[at : at + len(extra)] = extra
            case _:
                result[at:at] = extra
    return result


def mutated_bytes(chance: random.Random, content: bytes) -> bytes:
    return bytes(mutated(chance, content, BYTES))


def mutated_archive(chance: random.Random, content: bytes) -> bytes:
    """Mostly one member is damaged, since a checksum would catch damage to the archive itself."""
    if not zipfile.is_zipfile(io.BytesIO(content)) or chance.random() < 0.2:
        return mutated_bytes(chance, content)
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as original, zipfile.ZipFile(packed, "w") as copy:
        names = original.namelist()
        read = [name for name in names if "sheet" in name or "content" in name]
        victim = chance.choice(chance.choice([names, read, read]))
        for name in names:
            member = original.read(name)
            copy.writestr(name, mutated_bytes(chance, member) if name == victim else member)
    return packed.getvalue()
