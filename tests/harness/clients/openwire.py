"""The ActiveMQ Classic client, in a transacted session: a commit acknowledges, and a rollback fails."""

from .process import JmsAdapter


class ClassicJms(JmsAdapter):
    name = "classic-jms"
    protocol = "openwire"
    project = "openwire"
    provider = "OpenWireProvider"
