"""The nodes of a Chakra file. Only the fields of its `et_def.proto` that we use are declared."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.proto import parse_length_prefixed

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_bytes
from optnet.traffic.model import MAX_TRAFFIC_BYTES

GZIP_MARK = b"\x1f\x8b"
COMPUTE_NODE, SEND_NODE, RECEIVE_NODE, COLLECTIVE_NODE = range(4, 8)
COLLECTIVE_TYPES = (
    *("all-reduce", "reduce", "all-gather", "gather", "scatter", "broadcast", "all-to-all"),
    *("reduce-scatter", "reduce-scatter", "barrier"),
)
_WHOLE = [
    kind + bits for kind in ("int", "uint", "sint", "fixed", "sfixed") for bits in ("32", "64")
]
_MESSAGES = {
    "Metadata": [],
    "Node": [
        ("id", 1, "uint64"),
        ("name", 2, "bytes"),
        ("type", 3, "int32"),
        ("ctrl_deps", 4, "repeated uint64"),
        ("data_deps", 5, "repeated uint64"),
        ("duration_micros", 7, "uint64"),
        ("attr", 10, "repeated bytes"),  # Attributes repeat, so each is decoded only once.
    ],
    "Attribute": [
        ("name", 1, "bytes"),
        ("double_val", 3, "double"),
        ("float_val", 5, "float"),
        *((f"{kind}_val", 7 + 2 * place, kind) for place, kind in enumerate(_WHOLE)),
        ("bool_val", 27, "bool"),
        ("string_val", 29, "bytes"),
    ],
}


@cache
def _message_class(name: str) -> Any:
    """Build the protobuf class of one of the messages that _MESSAGES declares."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="chakra.proto")
    message = file.message_type.add(name=name)
    for key, number, kind in _MESSAGES[name]:
        label = field.LABEL_REPEATED if " " in kind else field.LABEL_OPTIONAL
        of_type = field.Type.Value(f"TYPE_{kind.split()[-1].upper()}")
        message.field.add(name=key, number=number, label=label, type=of_type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def read_nodes(path: Path, rank: int) -> Iterator[tuple[Any, dict[bytes, Any]]]:
    """Yield each node of one rank's Chakra file, with its attributes as a dictionary."""
    stream = io.BytesIO(_unpacked_bytes(path))
    node_class = _message_class("Node")
    try:
        if parse_length_prefixed(_message_class("Metadata"), stream) is None:
            raise ValueError
        while (node := parse_length_prefixed(node_class, stream)) is not None:
            yield node, dict(map(_decode_attribute, node.attr))
    except (DecodeError, ValueError):
        raise InputError(
            f"{path}: the file of rank {rank} is cut off near byte {stream.tell():,}, or is no "
            "Chakra trace. Give the whole protobuf file, and not JSON."
        ) from None


def _unpacked_bytes(path: Path) -> bytes:
    """Return a file's bytes, unpacked if they are gzip's.

    Chakra's own reader takes a compressed file under any name.
    """
    if not (content := read_bytes(path)).startswith(GZIP_MARK):
        return content
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_TRAFFIC_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{path}: the compressed file is damaged. Copy it again.") from None
    if len(content) > MAX_TRAFFIC_BYTES:
        raise InputError(
            f"{path}: it unpacks to more than the limit of 1 GiB. Use a shorter trace."
        )
    return content


@lru_cache(maxsize=2**16)
def _decode_attribute(encoded: bytes) -> tuple[bytes, Any]:
    """Return the name and the value of an encoded attribute. One without a value has 0."""
    attribute = _message_class("Attribute").FromString(encoded)
    values = [value for field, value in attribute.ListFields() if field.number > 1]
    return attribute.name, values[0] if values else 0
