// rhea, for harness/clients/amqp.py.
"use strict";

const { setImmediate: nextTurn } = require("node:timers/promises");
const rhea = require("rhea");
const { serve, typed } = require("./driver.js");

const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object ?? {}).map(([name, value]) => [name, convert(value)]));

function toRhea(message) {
  return {
    body: typeof message.body === "string" ? message.body : rhea.message.data_section(message.body),
    application_properties: mapValues(message.properties, ({ type, value }) => rhea.types[`wrap_${type}`](value)),
    message_id: message.message_id,
    correlation_id: message.correlation_id,
    reply_to: message.reply_to,
    priority: message.priority,
    absolute_expiry_time: message.expires_ms ? new Date(message.expires_ms) : undefined,
    durable: message.durable,
  };
}

function fromRhea(message) {
  return {
    body: message.body?.content ?? message.body,
    properties: mapValues(message.application_properties, typed),
    message_id: message.message_id?.toString(),
    correlation_id: message.correlation_id?.toString(),
    reply_to: message.reply_to,
    priority: message.priority ?? 4,
    expires_ms: Number(message.absolute_expiry_time ?? 0),
    durable: message.durable ?? false,
  };
}

const OUTCOMES = {
  ack: (delivery) => delivery.accept(),
  release: (delivery) => delivery.release(),
  fail: (delivery, reason) =>
    delivery.modified({ delivery_failed: true, message_annotations: reason && { "x-opt-reason": reason } }),
  reject: (delivery, reason) => delivery.reject(reason && { condition: "app:rejected", description: reason }),
};

class Client {
  #connection;
  #senders = new Map();
  #gone;

  constructor({ host, port, user, password }) {
    this.#connection = rhea.create_container().connect({ host, port, username: user, password, reconnect: false });
    this.#gone = new Promise((resolve) => {
      for (const event of ["disconnected", "connection_close", "connection_error", "error"]) {
        this.#connection.on(event, (context) => resolve(context.error ?? event));
      }
    });
  }

  /** Waits for an event, and throws if one of `failures` or the end of the connection comes first. */
  async #expect(emitter, event, failures = []) {
    const listeners = new Map();
    try {
      await new Promise((resolve, reject) => {
        const fail = (cause) => reject(new Error(cause?.description ?? String(cause)));
        listeners.set(event, resolve);
        for (const failure of failures) {
          listeners.set(failure, (context) => fail(context.delivery?.remote_state?.error ?? emitter.error));
        }
        listeners.forEach((listener, name) => emitter.on(name, listener));
        this.#gone.then(fail);
      });
    } finally {
      listeners.forEach((listener, name) => emitter.off(name, listener));
    }
  }

  async opened() {
    await this.#expect(this.#connection, "connection_open");
    return this;
  }

  async send(queue, message) {
    if (!this.#senders.has(queue)) {
      this.#senders.set(queue, this.#connection.open_sender({ target: { address: queue, capabilities: "queue" } }));
    }
    const sender = this.#senders.get(queue);
    if (!sender.sendable()) await this.#expect(sender, "sendable", ["sender_error"]);
    sender.send(toRhea(message));
    await this.#expect(sender, "accepted", ["rejected", "sender_error"]);
  }

  async consume(queue, prefetch, deliver) {
    const source = { address: queue, capabilities: "queue" };
    const receiver = this.#connection.open_receiver({ source, autoaccept: false, credit_window: 0 });
    const refused = new Promise((resolve) => receiver.on("receiver_error", () => resolve(receiver.error)));
    receiver.on("message", ({ message, delivery }) =>
      deliver(fromRhea(message), (message.delivery_count ?? 0) + 1, delivery),
    );
    await this.#expect(receiver, "receiver_open");
    if (!receiver.source?.address) throw new Error((await refused).description);
    receiver.add_credit(prefetch);
    return {
      async settle(delivery, outcome, reason) {
        OUTCOMES[outcome](delivery, reason);
        await nextTurn();
        receiver.add_credit(1);
      },
      close: () => {
        receiver.close();
        return this.#expect(receiver, "receiver_close");
      },
    };
  }

  async close() {
    this.#connection.close();
    await this.#gone;
  }
}

serve((login) => new Client(login).opened());
