"""Seeded damage to a valid file. Each function takes its bytes and a generator, and returns other bytes."""

import io
import json
import re

import pydicom
from pydicom.dataelem import RawDataElement

NUMBERS = ["0", "-1", "1e99", "1e-99", "1e999", "nan", "2147483647", "9" * 30, "0.5", "65536", "x", ""]
WORDS = ['"', "#", ",", ";", "=", "\n", "\0", "<", "%", "²", "\u0663", "../", "[" * 5000, "1" * 5000, " " * 5000]
JSON_VALUES = [None, True, 0, -1, 1e300, 10**400, float("nan"), "", "x", "\0", [], [[]], [0], {}, {"x": 1}]
_EXTREME_BYTES = [b"\0", b"\xff", b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x00\x20", b"\xf0\x7f", b"\xe0\x5f"]


def of_bytes(data, random):
    """Mostly near either end, where the headers are."""
    at = random.choice([random.randrange(min(len(data), reach)) for reach in (40, 460, len(data))])
    at = random.choice([at, at, len(data) - 1 - at])
    new = random.choice([random.randbytes(1), random.choice(_EXTREME_BYTES)])
    cut, longer = data[:at], data[:at] + new + data[at:]
    return random.choice([cut, longer, *[cut + new + data[at + len(new) :]] * 4])


def of_text(data, random):
    """Of a file that is text, or starts with it."""
    pieces = list(re.finditer(random.choice([rb"-?\d[\d.]*", rb"-?\d[\d.]*", rb"\w+", rb".*\n"]), data))
    piece = random.choice(pieces[: random.choice([12, 60, None])])
    new = random.choice([random.choice(NUMBERS).encode()] * 2 + [random.choice(WORDS).encode(), piece[0] * 2, b""])
    return data[: piece.start()] + new + data[piece.end() :]


def of_json(data, random):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node))[:3] if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    contents = json.loads(data)
    node, key = random.choice(list(places(contents)))
    node[key] = random.choice(JSON_VALUES)
    if random.random() < 0.1:
        del node[key]
    return json.dumps(contents).encode()


def of_model_header(data, random):
    """Our JSON in a safetensors file. Its checksum goes, as earlier files have none."""
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    key, text = next((key, text) for key, text in header["__metadata__"].items() if text.startswith("{"))
    header["__metadata__"] = {key: of_json(re.sub(r', "checksum": "\w+"', "", text), random).decode()}
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data[end:]


def of_attribute(data, random):
    """One DICOM attribute, at any depth: absent, empty, of another length or with another value."""

    def places(dataset):
        for element in list(dataset):
            yield dataset, element
            for inner in element.value[:2] if element.VR == "SQ" else ():
                yield from places(inner)

    whole = pydicom.dcmread(io.BytesIO(data))
    dataset, element = random.choice(list(places(whole)))
    values = list(element.value) if element.VM > 1 or element.VR == "SQ" else [element.value] * element.VM
    if element.VR in ("OB", "OW", "OF"):
        element.value = random.choice([b"", element.value[:-4], element.value * 2, b"\xff" * len(element.value)])
    elif random.random() < 0.15:
        del dataset[element.tag]
    elif element.VR == "SQ" or not values or random.random() < 0.25:
        element.value = random.choice([[], values[1:], values * 2])
    elif element.VR in ("US", "UL", "SS", "FL", "FD"):
        extremes = [-1.0, 1e38, 1e-38, float("nan"), float("inf")] if element.VR in ("FL", "FD") else [1, 3, 32767]
        values[random.randrange(len(values))] = random.choice([0, *extremes])
        element.value = values
    else:
        values[random.randrange(len(values))] = random.choice(NUMBERS)
        text = "\\".join(map(str, values)).encode()
        text += b" " * (len(text) % 2)
        dataset[element.tag] = RawDataElement(element.tag, element.VR, len(text), text, 0, False, True)
    whole.save_as(saved := io.BytesIO())
    return saved.getvalue()
