"""Puts scored rows in order with one sort of 64-bit integers, the fastest sort that NumPy has."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = dict[str, Array]
"""Ordered by `segment`, if they have one, and `score`. `pos` and `neg` are each class's mass, or
`pos` alone is a boolean where each row counts once. Any other column is summed over ties."""

KEYS = ("segment", "score")
STRIDE = 512  # Of a sample. A tie that shows twice in it is long.
# Once glibc has freed a block this large, it reuses smaller ones and asks for no fresh pages.
np.empty(31 * 2**20, np.uint8)


def to_rows(scores: Array, actual: Array, mass: Array | None = None) -> Rows:
    """Each `score` becomes an integer that rises as the double falls, the same for both zeros."""
    bits = np.asarray(scores, float).view(np.int64)
    keys = -bits if bits.min(initial=0) >= 0 else (sign := bits >> 63) - (bits & 2**63 - 1 ^ sign)
    if mass is None:
        return {"score": keys, "pos": actual}
    pos = np.multiply(mass, actual, dtype=float)
    return {"score": keys, "pos": pos, "neg": mass - pos}


def to_scores(keys: Array) -> Array:
    return np.asarray(np.copysign(np.abs(keys).view(float), -keys))


def _span(values: Array) -> tuple[int, int]:
    """The least value, and how many bits the others take above it."""
    return (least := int(values.min())), (int(values.max()) - least).bit_length()


def sort_rows(rows: Rows, *, numbered: bool = False) -> Rows:
    """A row's integer holds its segment, score and class, if that is all and it fits. Otherwise it
    holds the segment, the score's high bits and the row's number. `numbered` keeps it as `row`."""
    least, score_bits = _span(score := rows["score"])
    first, segment_bits = _span(rows["segment"]) if "segment" in rows else (0, 0)
    cut = max(segment_bits + score_bits - 63, 0)
    # A Float32 or a whole number ends in zeros, so that the cut loses nothing.
    is_exact = not (cut and np.bitwise_or.reduce(score) % 2**cut)
    is_whole = is_exact and not numbered and rows.keys() - KEYS == {"pos"}
    tail_bits = 1 if is_whole else len(score).bit_length()
    cut, tail = max(segment_bits + score_bits + tail_bits - 64, 0), 2**tail_bits - 1

    packed = (score - least).view(np.uint64)
    if cut:
        packed >>= cut
    packed <<= tail_bits
    packed |= rows["pos"] if is_whole else np.arange(len(score), dtype=np.uint64)
    if segment_bits:
        packed |= (rows["segment"] - first).astype(np.uint64) << 64 - segment_bits
    packed.sort()

    found, repeats = {}, None
    if is_whole and has_long_tie({"score": packed}):
        bounds = starts_of({"score": packed}).nonzero()[0]
        packed, repeats = packed[bounds[:-1]], np.diff(bounds)
    if "segment" in rows:
        found["segment"] = (packed >> 64 - segment_bits).astype(np.int32) + first
    if not is_whole:
        order = (packed & tail).view(np.int64)
        found |= {name: values.take(order) for name, values in rows.items() if name != "segment"}
        found |= {"row": order} if numbered else {}
        return _mended(found, np.bitwise_or(packed, tail, out=packed), least, cut) if cut else found
    found["pos"] = (packed.astype(np.uint8) & 1).view(bool)
    if repeats is not None:
        found |= {"pos": repeats * found["pos"], "neg": repeats * ~found["pos"]}
    if segment_bits:
        packed &= 2 ** (64 - segment_bits) - 1
    packed >>= 1
    if cut:
        packed <<= cut
    return found | {"score": np.add(keys := packed.view(np.int64), least, out=keys)}


def _mended(rows: Rows, heads: Array, least: int, cut: int) -> Rows:
    """Sorts again, by the bits that were cut, each group of equal heads that is out of order."""
    score = rows["score"]
    if (falls := (score[1:] < score[:-1]) & (heads[1:] == heads[:-1])).any():
        groups = np.unique(heads[1:][falls])
        starts = heads.searchsorted(groups)
        sizes = heads.searchsorted(groups, "right") - starts
        places = (starts + sizes - sizes.cumsum()).repeat(sizes) + np.arange(sizes.sum())
        group = np.arange(len(groups), dtype=np.int32).repeat(sizes)
        rest = (score[places] - least) & 2**cut - 1
        order = places[sort_rows({"segment": group, "score": rest}, numbered=True)["row"]]
        for values in rows.values():
            values[places] = values[order]
    return rows


def starts_of(rows: Rows, keys: tuple[str, ...] = KEYS) -> Array:
    """For each sorted row, and for the end, whether a stretch of equal keys starts there."""
    found = np.zeros(len(next(iter(rows.values()))) + 1, bool)
    found[0] = found[-1] = True
    for key in rows.keys() & keys:
        found[1:-1] |= rows[key][1:] != rows[key][:-1]
    return found


def sample(rows: Rows) -> Rows:
    return {key: rows[key][::STRIDE].copy() for key in rows.keys() & KEYS}


def has_long_tie(rows: Rows) -> bool:
    return not starts_of(sample(rows)).all()


def sum_ties(rows: Rows) -> Rows:
    """A row for each segment and score of sorted rows, with `pos` and `neg`."""
    bounds = starts_of(rows).nonzero()[0]
    if len(bounds) <= len(rows["score"]):
        rows = {
            name: values[bounds[:-1]] if name in KEYS else np.add.reduceat(values, bounds[:-1])
            for name, values in rows.items()
        }
    return rows if "neg" in rows else rows | {"neg": np.diff(bounds) - rows["pos"]}


def joined(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if any("neg" in part for part in parts):
        parts = [part if "neg" in part else part | {"neg": ~part["pos"]} for part in parts]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
