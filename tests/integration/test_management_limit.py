"""A connection runs a bounded number of management operations at once."""

import pytest

from harness import native
from harness.native.codec import encode_frame


def test_the_65th_operation_at_once_is_refused(broker):
    numbers = range(1001, 1066)
    with native.connect(broker) as client:
        # One write, so that none has finished when the last is read.
        client.write(
            b"".join(encode_frame("MANAGE", id=n, operation="queue.list", arguments="") for n in numbers)
        )
        for number in numbers[:-1]:
            assert "items" in client.result(number)
        with pytest.raises(native.NativeError, match="64"):
            client.result(numbers[-1])
