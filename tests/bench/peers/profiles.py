"""How deep the stacks in a profile are. Each reader gives a Counter of samples by their depth."""

import collections
import gzip

# By wire type.
VARINT, BYTES, FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _field(message, wanted):
    """Every value of one field of a protocol buffer: a number for a varint, otherwise bytes."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 == VARINT:
            value, at = _varint(message, at)
        else:
            size, at = _varint(message, at) if tag & 7 == BYTES else (FIXED_SIZES[tag & 7], at)
            value, at = message[at : at + size], at + size
        if tag >> 3 == wanted:
            yield value


def _nested(message, first, *rest):
    for value in _field(message, first):
        yield from _nested(value, *rest) if rest else [value]


def _numbers(message, wanted):
    """A repeated varint, packed or not."""
    numbers = []
    for value in _field(message, wanted):
        if isinstance(value, int):
            numbers.append(value)
            continue
        at = 0
        while at < len(value):
            number, at = _varint(value, at)
            numbers.append(number)
    return numbers


def pprof(data):
    sample, locations, values = 2, 1, 2
    depths = collections.Counter()
    for it in _field(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data, sample):
        depths[len(_numbers(it, locations))] += _numbers(it, values)[0]
    return depths


def otlp(request):
    """Of an ExportProfilesServiceRequest, in which each sample has a time stamp of 8 bytes."""
    dictionary, stack_table, locations = 2, 7, 1
    resource, scope, profile, sample, stack_index, time_stamps = 1, 2, 2, 2, 1, 5
    stacks = [len(_numbers(it, locations)) for it in _nested(request, dictionary, stack_table)]
    depths = collections.Counter()
    for it in _nested(request, resource, scope, profile, sample):
        depths[stacks[next(_field(it, stack_index), 0)]] += (
            sum(map(len, _field(it, time_stamps))) // 8
        )
    return depths


def perf_script(text):
    """Of paragraphs with a line for each frame."""
    return collections.Counter(
        len(it.strip().splitlines()) for it in text.split("\n\n") if it.strip()
    )
