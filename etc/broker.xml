<?xml version="1.0" encoding="UTF-8"?>
<!--
  A broker for trying Reprise on one machine. It is an ordinary Artemis broker.xml: docs/configuration.md
  describes what it can hold. Edits take effect while the broker runs.

    reprise config check etc/broker.xml
    reprise config explain etc/broker.xml orders.queue
-->
<configuration xmlns="urn:activemq">
  <core xmlns="urn:activemq:core">
    <name>example</name>

    <!-- Nobody logs in, so only this machine may connect. `reprise create DIR` writes an instance with users. -->
    <security-enabled>false</security-enabled>

    <!-- Relative to the folder that holds etc. -->
    <journal-directory>data/journal</journal-directory>

    <acceptors>
      <!-- Every protocol, told apart by its first bytes. -->
      <acceptor name="all">tcp://127.0.0.1:61616</acceptor>
      <!-- The ports on which other clients expect a broker. AMQP means both 1.0 and 0-9-1. -->
      <acceptor name="amqp">tcp://127.0.0.1:5672?protocols=AMQP</acceptor>
      <acceptor name="stomp">tcp://127.0.0.1:61613?protocols=STOMP</acceptor>
      <acceptor name="web-stomp">tcp://127.0.0.1:15674?protocols=STOMP</acceptor>
    </acceptors>

    <!-- Each value comes from the narrowest match that states it. "#" is any number of words, "*" is one. -->
    <address-settings>
      <!-- Every address: ten deliveries, then the message goes to DLQ. -->
      <address-setting match="#">
        <max-delivery-attempts>10</max-delivery-attempts>
        <dead-letter-address>DLQ</dead-letter-address>
      </address-setting>

      <!-- Orders: five deliveries, 2, 4, 8 and 16 seconds apart. DLQ is inherited. -->
      <address-setting match="orders.#">
        <max-delivery-attempts>5</max-delivery-attempts>
        <redelivery-delay>2000</redelivery-delay>
        <redelivery-delay-multiplier>2</redelivery-delay-multiplier>
      </address-setting>
    </address-settings>

    <!-- Other addresses and queues are created when a client first uses them. -->
    <addresses>
      <address name="DLQ">
        <anycast>
          <queue name="DLQ"/>
        </anycast>
      </address>
      <address name="orders.queue">
        <anycast>
          <queue name="orders.queue"/>
        </anycast>
      </address>
    </addresses>
  </core>

  <!-- Reprise's own settings. Artemis skips this section, so the same file starts both. -->
  <reprise xmlns="urn:reprise">
    <!-- STOMP clients may write /queue/NAME, /topic/NAME and /exchange/NAME/KEY, as with RabbitMQ. -->
    <rabbitmq-destinations>true</rabbitmq-destinations>

    <!-- To move the management port from localhost:8161:
    <http host="127.0.0.1" port="8162"/>
    -->

    <!-- To take back what a consumer has sat on for 30 seconds:
    <retry-setting match="orders.#">
      <ack-timeout>30000</ack-timeout>
    </retry-setting>
    -->
  </reprise>
</configuration>
