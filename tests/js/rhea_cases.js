// Cases for integration/test_amqp_rhea.py. Arguments: the broker's port, then the names of the cases.
// Prints an object with each one's failure, or null.
"use strict";

const assert = require("node:assert/strict");
const { on, once } = require("node:events");
const rhea = require("rhea");
const WebSocket = require("ws");

const [port, ...names] = process.argv.slice(2);
const queue = (address) => ({ address, capabilities: "queue" });
const next = async (emitter, event) => (await once(emitter, event))[0];

async function connect(options = {}) {
  const connection = rhea.create_container().connect({ host: "127.0.0.1", port, reconnect: false, ...options });
  await once(connection, "connection_open");
  return connection;
}

async function send(connection, target, messages) {
  const sender = connection.open_sender({ target });
  let accepted = 0;
  const done = new Promise((resolve) => sender.on("accepted", () => ++accepted === messages.length && resolve(null)));
  for (const message of messages) {
    if (!sender.sendable()) await once(sender, "sendable");
    sender.send(message);
  }
  await done;
}

async function take(receiver, count) {
  const taken = [];
  for await (const [context] of on(receiver, "message")) {
    if (taken.push(context) === count) break;
  }
  return taken;
}

async function roundTrip(connection, name, bodies) {
  await send(connection, queue(name), bodies.map((body) => ({ body })));
  const taken = await take(connection.open_receiver({ source: queue(name) }), bodies.length);
  assert.deepEqual(taken.map(({ message }) => message.body), bodies);
}

const overWebSocket = (protocols) => ({
  connection_details: rhea.websocket_connect(WebSocket)(`ws://127.0.0.1:${port}`, protocols),
});

const cases = {
  // More than rhea's session window and the broker's credit.
  async manyMessages(name) {
    await roundTrip(await connect(), name, Array.from({ length: 5000 }, (_, n) => `message ${n}`));
  },

  async smallFrames(name) {
    await roundTrip(await connect({ max_frame_size: 1024 }), name, ["é".repeat(100_000), { a: [1, "b"] }]);
  },

  async webSocket(name) {
    await roundTrip(await connect(overWebSocket(["amqp"])), name, ["small", "é".repeat(1_500_000)]);
  },

  async webSocketWithSasl(name) {
    const options = { username: "any", password: "thing", ...overWebSocket(["binary", "AMQPWSB10"]) };
    await roundTrip(await connect(options), name, ["hello"]);
  },

  async requestAndReply(name) {
    const [client, server] = [await connect(), await connect()];
    server.open_receiver({ source: queue(name) }).on("message", ({ message }) => {
      server.send({ to: message.reply_to, correlation_id: message.message_id, body: message.body.toUpperCase() });
    });
    const replies = client.open_receiver({ source: { dynamic: true } });
    await once(replies, "receiver_open");
    const reply = next(replies, "message");
    await send(client, queue(name), [{ reply_to: replies.source.address, message_id: 7, body: "ping" }]);
    const { message } = await reply;
    assert.deepEqual([message.correlation_id, message.body], [7, "PING"]);
  },

  async selectorAndDrain(name) {
    const connection = await connect();
    await send(connection, queue(name), [1, 2, 3].map((n) => ({ body: n, application_properties: { n } })));
    const source = { ...queue(name), filter: rhea.filter.selector("n <> 2") };
    const receiver = connection.open_receiver({ source, credit_window: 0 });
    const bodies = [];
    receiver.on("message", ({ message }) => bodies.push(message.body));
    receiver.add_credit(10);
    receiver.drain_credit();
    await once(receiver, "receiver_drained");
    assert.deepEqual(bodies, [1, 3]);
  },

  async settlingSecond(name) {
    const connection = await connect();
    await send(connection, queue(name), [{ body: "twice" }]);
    const receiver = connection.open_receiver({ source: queue(name), rcv_settle_mode: 1 });
    assert.equal((await next(receiver, "settled")).delivery.remote_settled, true);
  },

  async reasonAndWishedDelay(name) {
    const connection = await connect();
    await send(connection, queue(name), [{ body: "hard" }]);
    const receiver = connection.open_receiver({ source: queue(name), autoaccept: false });
    const annotations = { "x-opt-reason": "database down", "x-opt-delivery-delay": 300 };
    const fail = ({ delivery }) => delivery.modified({ delivery_failed: true, message_annotations: annotations });
    const first = await next(receiver, "message");
    const started = performance.now();
    fail(first);
    fail(await next(receiver, "message"));
    assert.ok(performance.now() - started > 295);
    const { message } = await next(connection.open_receiver("DEAD"), "message");
    assert.equal(message.application_properties._RP_REASON, "database down");
    assert.equal(message.message_annotations["x-opt-ORIG-QUEUE"], name);
  },

  async soleConnection(name) {
    const options = { container_id: name, desired_capabilities: ["sole-connection-for-container"] };
    const first = await connect(options);
    const second = rhea.create_container().connect({ host: "127.0.0.1", port, reconnect: false, ...options });
    await once(second, "connection_error");
    assert.equal(second.error.condition, "amqp:invalid-field");
    first.close();
    await once(first, "connection_close");
    await roundTrip(await connect(options), name, ["free again"]);
  },
};

async function main() {
  const failures = Object.fromEntries(names.map((name) => [name, "it did not end"]));
  const run = async (name) => (failures[name] = await cases[name](name).then(() => null, (error) => error.stack));
  await Promise.race([Promise.all(names.map(run)), new Promise((resolve) => setTimeout(resolve, 60_000))]);
  process.stdout.write(JSON.stringify(failures), () => process.exit(0));
}

// rhea warns on the console when a connection ends.
console.warn = console.log = console.error;
main();
