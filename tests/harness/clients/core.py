"""The Artemis JMS client, in a transacted session: a commit acknowledges, and a rollback fails."""

from .base import Can
from .process import JmsAdapter


class ArtemisJms(JmsAdapter):
    name = "artemis-jms"
    protocol = "core"
    project = "core"
    provider = "CoreProvider"
    can = Can.DELIVERY_COUNT | Can.TYPED_PROPERTIES | Can.NUMBER_WIDTHS | Can.TEXT_BODY
