"""The native protocol's types, frames and content."""

import enum
import struct
import uuid
from dataclasses import dataclass, field

from ..clients.base import Byte, ClientError, Float, Int, Short

OPENING = b"REPRISE\x01"
ANYCAST, MULTICAST = 1, 2

Code = enum.IntEnum(
    "Code",
    "INVALID UNSUPPORTED LOGIN DENIED NO_ADDRESS NO_QUEUE NOT_FOUND EXISTS MISMATCH IN_USE LOCKED FILTER "
    "FULL LIMIT DUPLICATE STATE ROLLED_BACK IO DAMAGED",
)
Body = enum.IntEnum("Body", "NONE BYTES TEXT OBJECT MAP LIST VALUE", start=0)


class NativeError(ClientError):
    """A REFUSED, FAILED, CANCELLED or FAULT."""

    def __init__(self, frame, code, reason):
        super().__init__(f"{frame} {Code(code).name}: {reason}")
        self.frame, self.code, self.reason = frame, Code(code), reason


UByte, UShort, UInt, ULong, Char, Timestamp = (
    type(name, (int,), {}) for name in ("UByte", "UShort", "UInt", "ULong", "Char", "Timestamp")
)


class Symbol(str):
    pass


_NUMBERS = {"u8": "B", "u16": "H", "u32": "I", "u64": "Q", "i8": "b", "i16": "h", "i32": "i", "i64": "q"}
_NUMBERS = {name: struct.Struct(f">{code}") for name, code in {**_NUMBERS, "f32": "f", "f64": "d"}.items()}

# By type number: Python's type, and the encoding of the data.
_VALUES = [
    (type(None), "nothing"),
    (bool, "u8"),
    (Byte, "i8"),
    (Short, "i16"),
    (Int, "i32"),
    (int, "i64"),
    (UByte, "u8"),
    (UShort, "u16"),
    (UInt, "u32"),
    (ULong, "u64"),
    (Char, "u32"),
    (Timestamp, "i64"),
    (Float, "f32"),
    (float, "f64"),
    (str, "text"),
    (Symbol, "text"),
    (bytes, "bytes"),
    (uuid.UUID, "uuid"),
    (list, "list"),
    (dict, "props"),
]
_VALUE_NUMBERS = {kind: number for number, (kind, _) in enumerate(_VALUES)}

_FAILURE = "u64 id, u16 code, text reason"
FRAMES = {
    "HELLO": (0x01, "u32 heartbeat_ms, text user, text password, text client_id"),
    "PUBLISH": (
        0x02,
        "u64 id, u8 flags, u8 routing, u8 priority, i64 expires, i64 deliver_at, text address, text group, "
        "bytes duplicate_id, rest content",
    ),
    "CHUNK": (0x03, "u8 flags, rest data"),
    "SUBSCRIBE": (
        0x04,
        "u64 id, u8 flags, u8 routing, i32 priority, u32 credit, text destination, text filter, "
        "text subscription_name, text consumer_name, props attributes",
    ),
    "CREDIT": (0x05, "u64 subscription, u32 more"),
    "DRAIN": (0x06, "u64 subscription"),
    "SETTLE": (
        0x07,
        "u64 subscription, u64 first_tag, u64 last_tag, u8 outcome, u8 flags, i64 delay_ms, text reason",
    ),
    "WORKING": (0x08, "u64 subscription"),
    "UNSUBSCRIBE": (0x09, "u64 id, u64 subscription"),
    "COMMIT": (0x0A, "u64 id"),
    "ROLLBACK": (0x0B, "u64 id"),
    "DECLARE": (0x0C, "u64 id, u8 flags, u8 routing, text name, text address, text filter, props attributes"),
    "DELETE": (0x0D, "u64 id, text name"),
    "MANAGE": (0x0E, "u64 id, text operation, text arguments"),
    "CANCEL": (0x0F, "u64 id"),
    "SYNC": (0x10, "u64 id"),
    "CLOSE": (0x11, "u64 id"),
    "HEARTBEAT": (0x12, ""),
    "WELCOME": (0x81, "u32 heartbeat_ms, u32 frame_max, u32 window, text product, text client_name"),
    "CONFIRM": (0x82, "u64 id"),
    "REFUSED": (0x83, _FAILURE),
    "BLOCKED": (0x84, "u8 blocked"),
    "DELIVER": (
        0x85,
        "u64 subscription, u64 tag, u64 message_id, u32 deliveries, u8 flags, u8 routing, u8 priority, "
        "i64 expires, i64 arrived, u64 large_size, text address, text group, rest content",
    ),
    "DRAINED": (0x86, "u64 subscription, u32 unused_credit"),
    "CANCELLED": (0x87, "u64 subscription, u16 code, text reason"),
    "OK": (0x88, "u64 id, text result"),
    "FAILED": (0x89, _FAILURE),
    "PROGRESS": (0x8A, "u64 id, text json"),
    "FAULT": (0x8B, _FAILURE),
}
_FIELDS = {name: [item.split() for item in text.split(",") if item] for name, (_, text) in FRAMES.items()}
_FRAME_NAMES = {number: name for name, (number, _) in FRAMES.items()}
_EMPTY = {"text": "", "bytes": b"", "rest": b"", "props": {}}


def encode(kind, item):
    if kind in _NUMBERS:
        return _NUMBERS[kind].pack(item)
    match kind:
        case "nothing":
            return b""
        case "rest":
            return item
        case "bytes" | "text":
            data = item.encode() if isinstance(item, str) else item
            return encode("u32", len(data)) + data
        case "uuid":
            return item.bytes
        case "value":
            number = _VALUE_NUMBERS[type(item)]
            return bytes([number]) + encode(_VALUES[number][1], item)
        case "list":
            return encode("u32", len(item)) + b"".join(encode("value", value) for value in item)
        case "props":
            pairs = (encode("text", name) + encode("value", value) for name, value in item.items())
            return encode("u32", len(item)) + b"".join(pairs)


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, count):
        assert self.at + count <= len(self.data), "the frame is too short"
        self.at += count
        return self.data[self.at - count : self.at]

    def read(self, kind):
        if kind in _NUMBERS:
            return _NUMBERS[kind].unpack(self.take(_NUMBERS[kind].size))[0]
        match kind:
            case "nothing":
                return None
            case "rest":
                return self.take(len(self.data) - self.at)
            case "bytes":
                return self.take(self.read("u32"))
            case "text":
                return self.read("bytes").decode(errors="replace")
            case "uuid":
                return uuid.UUID(bytes=self.take(16))
            case "value":
                python_type, encoding = _VALUES[self.read("u8")]
                item = self.read(encoding)
                return item if type(item) is python_type else python_type(item)
            case "list":
                return [self.read("value") for _ in range(self.read("u32"))]
            case "props":
                found = {}
                for _ in range(self.read("u32")):
                    found.setdefault(self.read("text"), self.read("value"))
                return found


def encode_frame(frame, /, **fields):
    """Fields that are not given are 0 or empty."""
    parts = [encode(kind, fields.pop(name, _EMPTY.get(kind, 0))) for kind, name in _FIELDS[frame]]
    if fields:
        raise TypeError(f"{frame} has no {', '.join(fields)}")
    return encode("bytes", b"".join([bytes([FRAMES[frame][0]]), *parts]))


def decode_frame(data):
    """The name and the fields of a frame that has lost its length."""
    reader = Reader(data)
    frame = _FRAME_NAMES[reader.read("u8")]
    fields = {name: reader.read(kind) for kind, name in _FIELDS[frame]}
    assert reader.at == len(data), f"{frame} is too long"
    return frame, fields


_OPTIONAL = [
    ("message_id", "value"),
    ("correlation_id", "value"),
    ("reply_to", "text"),
    ("type", "text"),
    ("content_type", "text"),
    ("content_encoding", "text"),
    ("user_id", "text"),
    ("app_id", "text"),
    ("timestamp", "i64"),
    ("group_sequence", "i32"),
]
_BODY_KINDS = {type(None): Body.NONE, bytes: Body.BYTES, str: Body.TEXT, dict: Body.MAP, list: Body.LIST}
RAW_BODIES = (Body.BYTES, Body.TEXT, Body.OBJECT)


@dataclass
class Content:
    body: object = None
    properties: dict = field(default_factory=dict)
    body_kind: Body | None = None  # by default, the body's type decides
    message_id: object = None
    correlation_id: object = None
    reply_to: str | None = None
    reply_kind: int = 1
    type: str | None = None
    content_type: str | None = None
    content_encoding: str | None = None
    user_id: str | None = None
    app_id: str | None = None
    timestamp: int | None = None
    group_sequence: int | None = None

    def __post_init__(self):
        if self.body_kind is None:
            self.body_kind = _BODY_KINDS.get(type(self.body), Body.VALUE)

    def encode_head(self):
        """All but the body."""
        present, parts = 0, []
        for bit, (name, kind) in enumerate(_OPTIONAL):
            if getattr(self, name) is not None:
                present |= 1 << bit
                parts.append(encode(kind, getattr(self, name)))
                if name == "reply_to":
                    parts.append(encode("u8", self.reply_kind))
        parts += [encode("props", self.properties), encode("u8", self.body_kind)]
        return encode("u16", present) + b"".join(parts)

    def encode_body(self):
        if self.body_kind in RAW_BODIES:
            return self.body.encode() if isinstance(self.body, str) else self.body
        return b"" if self.body_kind == Body.NONE else encode("value", self.body)

    @classmethod
    def decode(cls, data):
        reader = Reader(data)
        present = reader.read("u16")
        fields = {}
        for bit, (name, kind) in enumerate(_OPTIONAL):
            if present & 1 << bit:
                fields[name] = reader.read(kind)
                if name == "reply_to":
                    fields["reply_kind"] = reader.read("u8")
        properties = reader.read("props")
        kind = Body(reader.read("u8"))
        body = reader.read("rest" if kind in RAW_BODIES else "nothing" if kind == Body.NONE else "value")
        assert reader.at == len(data), "bytes follow the body"
        return cls(body.decode(errors="replace") if kind == Body.TEXT else body, properties, kind, **fields)
