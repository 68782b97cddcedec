// The adapter for @stomp/stompjs over WebSocket: see driver.js.
"use strict";

const { Client } = require("@stomp/stompjs");
const WebSocket = require("ws");
const { serve, typed } = require("./driver.js");

function toHeaders(message) {
  const headers = {
    ...Object.fromEntries(Object.entries(message.properties).map(([name, { value }]) => [name, value])),
    "destination-type": "ANYCAST",
    "amqp-message-id": message.message_id,
    "correlation-id": message.correlation_id,
    "reply-to": message.reply_to,
    priority: message.priority,
    expires: message.expires_ms,
    persistent: message.durable,
  };
  return Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined));
}

function fromFrame({ headers, binaryBody }) {
  return {
    body: Buffer.from(binaryBody),
    properties: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, typed(value)])),
    message_id: headers["amqp-message-id"],
    correlation_id: headers["correlation-id"],
    reply_to: headers["reply-to"],
    priority: Number(headers.priority),
    expires_ms: Number(headers.expires),
    durable: headers.persistent === "true",
  };
}

async function connect({ host, port, user, password }) {
  const client = new Client({
    webSocketFactory: () => new WebSocket(`ws://${host}:${port}/ws`, ["v12.stomp"]),
    connectHeaders: user === undefined ? {} : { login: user, passcode: password },
    reconnectDelay: 0,
    heartbeatIncoming: 0,
    heartbeatOutgoing: 0,
  });
  const ended = new Promise((_, reject) => {
    client.onStompError = (frame) => reject(new Error(frame.headers.message));
    client.onWebSocketClose = () => reject(new Error("the connection has ended"));
  });
  const until = (start) => Promise.race([new Promise(start), ended]);
  let receipts = 0;

  /** Calls `action` with a receipt header, and waits for that receipt. */
  const confirmed = (action) =>
    until((resolve) => {
      const receipt = `r${++receipts}`;
      client.watchForReceipt(receipt, resolve);
      action({ receipt });
    });

  await until((resolve) => {
    client.onConnect = resolve;
    client.activate();
  });
  return {
    async send(destination, message) {
      const { body } = message;
      const content = typeof body === "string" ? { body, skipContentLengthHeader: true } : { binaryBody: body };
      await confirmed((receipt) =>
        client.publish({ destination, headers: { ...toHeaders(message), ...receipt }, ...content }),
      );
    },
    async consume(queue, prefetch, deliver) {
      const headers = {
        ack: "client-individual",
        "subscription-type": "ANYCAST",
        "prefetch-count": String(prefetch),
        // Artemis knows only the window, which is in bytes.
        "consumer-window-size": prefetch === 1 ? "0" : "-1",
      };
      const take = (frame) => {
        const count = frame.headers["delivery-count"] ?? (frame.headers.redelivered === "true" ? 2 : 1);
        deliver(fromFrame(frame), Number(count), frame);
      };
      let subscription;
      await confirmed((receipt) => (subscription = client.subscribe(queue, take, { ...headers, ...receipt })));
      return {
        settle(frame, outcome, reason) {
          const details = { ...(reason && { reason }), ...(outcome === "reject" && { requeue: "false" }) };
          return confirmed((receipt) =>
            outcome === "ack" ? frame.ack(receipt) : frame.nack({ ...details, ...receipt }),
          );
        },
        close: () => confirmed((receipt) => subscription.unsubscribe(receipt)),
      };
    },
    close: () => client.deactivate(),
  };
}

serve(connect);
