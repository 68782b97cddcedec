// The adapter for amqplib: see driver.js.
"use strict";

const amqplib = require("amqplib");
const { serve, typed } = require("./driver.js");

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

function toOptions(message) {
  return {
    contentType: typeof message.body === "string" ? "text/plain" : undefined,
    headers: mapValues(message.properties, ({ value }) => value),
    persistent: message.durable,
    priority: message.priority,
    correlationId: message.correlation_id,
    replyTo: message.reply_to,
    expiration: message.expires_ms ? Math.max(message.expires_ms - Date.now(), 1) : undefined,
    messageId: message.message_id,
  };
}

function fromDelivery({ content, properties }) {
  return {
    body: content,
    properties: mapValues(properties.headers ?? {}, typed),
    message_id: properties.messageId,
    correlation_id: properties.correlationId,
    reply_to: properties.replyTo,
    priority: properties.priority,
    expires_ms: properties.expiration ? Date.now() + Number(properties.expiration) : 0,
    durable: properties.deliveryMode === 2,
  };
}

async function connect({ host, port, user = "guest", password = "guest" }) {
  const connection = await amqplib.connect({ hostname: host, port, username: user, password }, { noDelay: true });
  const ended = new Promise((resolve) => connection.on("close", resolve));
  // Each error also fails the call that it answers.
  const quiet = (emitter) => emitter.on("error", () => {});
  quiet(connection);
  const publisher = quiet(await connection.createConfirmChannel());
  return {
    async send(queue, message) {
      publisher.sendToQueue(queue, Buffer.from(message.body), toOptions(message));
      await publisher.waitForConfirms();
    },
    async consume(queue, prefetch, deliver) {
      const channel = quiet(await connection.createChannel());
      await channel.prefetch(prefetch);
      const { consumerTag } = await channel.consume(queue, (delivery) => {
        deliver(fromDelivery(delivery), (delivery.properties.headers?.["x-delivery-count"] ?? 0) + 1, delivery);
      });
      return {
        async settle(delivery, outcome) {
          if (outcome === "ack") channel.ack(delivery);
          else channel.nack(delivery, false, outcome === "fail");
          // Closing the connection would overtake frames that a channel has not written yet.
          await channel.prefetch(prefetch);
        },
        async close() {
          await channel.cancel(consumerTag);
          channel.nackAll(true);
          await channel.close();
        },
      };
    },
    close: () => Promise.race([connection.close(), ended]),
  };
}

serve(connect);
