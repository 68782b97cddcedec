"""The JMS suite with Qpid JMS."""

from . import java, jms_suite

# Qpid JMS releases the message of a listener that throws, so that no broker raises its delivery count.
NOT_WITH_QPID = "AcknowledgeCases.listenerThatThrowsSeesItAgain"
CASES = [case for case in jms_suite.cases(*jms_suite.STANDARD, "Jms2Cases") if case != NOT_WITH_QPID]


def run(broker, cases):
    url = f"amqp://{broker.host}:{broker.port}"
    return jms_suite.run(java.classpath("qpid"), "org.apache.qpid.jms.JmsConnectionFactory", url, cases)
