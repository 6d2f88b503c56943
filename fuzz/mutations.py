"""Small random changes to bytes, protocol buffers and JSON."""

import copy
import math

from google.protobuf.descriptor import FieldDescriptor

INTEGERS = (0, 1, 2, 3, 4, 5, 7, 8, 64, 255, 65536, 10**8, 2**31 - 1, -1, -2, -7, -(2**31))
WIDE_INTEGERS = (*INTEGERS, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 1e-40, 1e30, -1e30, math.inf, -math.inf, math.nan)
TEXTS = ("", "x", ":", "^", "a:-1", "a:99", "a:b:0", "é\x1b[2J", "0", "-1", "%s{}", "x" * 300)


def mutate_bytes(rng, content):
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        if len(data) < 8:
            return rng.randbytes(rng.randrange(8))
        place, kind = rng.randrange(len(data) - 4), rng.randrange(20)
        if kind < 7:
            data[place] = rng.choice((0, 1, 127, 128, 255, (data[place] + 1) % 256))
        elif kind < 11:
            data[place] ^= 1 << rng.randrange(8)
        elif kind < 17:
            place -= place % 4
            data[place : place + 4] = rng.choice(INTEGERS).to_bytes(4, "little", signed=True)
        elif kind == 17:
            del data[place : rng.choice((place + 1, place + 16, len(data)))]
        else:
            source, length = rng.randrange(len(data)), rng.choice((1, 4, 16))
            data[place : place + length * (kind == 18)] = data[source : source + length]
    return bytes(data)


def mutate_message(rng, original):
    """A copy that still parses, with a few fields set, cleared, repeated or mixed up."""
    message = copy.deepcopy(original)
    for _ in range(rng.choice((1, 1, 2, 3))):
        parts = _parts_of(message)
        part = rng.choice(parts)
        present = [field for field, _ in part.ListFields()]
        fields = present if present and rng.random() < 0.8 else part.DESCRIPTOR.fields
        if fields:
            _mutate_field(rng, part, rng.choice(list(fields)), parts)
    return message


def _is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _parts_of(message):
    parts = [message]
    for part in parts:
        for field, value in part.ListFields():
            if _is_map(field):
                items = (value[key] for key in sorted(value))
                parts += [item for item in items if hasattr(item, "ListFields")]
            elif field.message_type is not None:
                parts += value if field.is_repeated else [value]
    return parts


def _mutate_field(rng, part, field, parts):
    value = getattr(part, field.name)
    if _is_map(field):
        if value:
            del value[rng.choice(sorted(value))]
    elif rng.random() < 0.1:
        part.ClearField(field.name)
    elif field.is_repeated and value and rng.random() < 0.3:
        del value[rng.randrange(len(value))]
    elif field.message_type is not None:
        kin = [other for other in parts if other.DESCRIPTOR is field.message_type]
        content = rng.choice(kin).SerializeToString() if kin else b""
        (value.add() if field.is_repeated else value).ParseFromString(content)
    elif not field.is_repeated:
        setattr(part, field.name, _scalar(rng, field, value, parts))
    elif value and rng.random() < 0.7:
        place = rng.randrange(len(value))
        value[place] = _scalar(rng, field, value[place], parts)
    else:
        value.append(_scalar(rng, field, None, parts))


def _scalar(rng, field, old, parts):
    kind = field.cpp_type
    if kind == FieldDescriptor.CPPTYPE_STRING:
        kin = [
            getattr(part, field.name) for part in parts if part.DESCRIPTOR is field.containing_type
        ]
        others = [item for items in kin for item in items] if field.is_repeated else kin
        if others and rng.random() < 0.6:
            return rng.choice(others)
        if field.type == FieldDescriptor.TYPE_STRING:
            return rng.choice(TEXTS)
        return mutate_bytes(rng, old) if old else rng.choice(TEXTS).encode()
    if kind == FieldDescriptor.CPPTYPE_ENUM:
        return rng.choice([value.number for value in field.enum_type.values][:36])
    if kind == FieldDescriptor.CPPTYPE_BOOL:
        return not old
    if kind in (FieldDescriptor.CPPTYPE_FLOAT, FieldDescriptor.CPPTYPE_DOUBLE):
        return rng.choice(FLOATS)
    if kind in (FieldDescriptor.CPPTYPE_UINT32, FieldDescriptor.CPPTYPE_UINT64):
        return abs(rng.choice(INTEGERS))
    return rng.choice(INTEGERS if kind == FieldDescriptor.CPPTYPE_INT32 else WIDE_INTEGERS)


def mutate_json(rng, original):
    root = [copy.deepcopy(original)]
    for _ in range(rng.choice((1, 1, 2))):
        places = [(root, 0)]
        for holder, key in places:
            if isinstance(item := holder[key], dict | list):
                places += [
                    (item, k) for k in (item if isinstance(item, dict) else range(len(item)))
                ]
        holder, key = rng.choice(places)
        if holder is not root and rng.random() < 0.15:
            del holder[key]
        else:
            other, other_key = rng.choice(places)
            kinds = (WIDE_INTEGERS, FLOATS, TEXTS, (None, True, [], {}), [other[other_key]])
            holder[key] = copy.deepcopy(rng.choice(rng.choice(kinds)))
    return root[0]
