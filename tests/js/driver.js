// The Node half of harness/clients/process.py. A script calls serve(connect), where all may be async:
//
//   connect({host, port, user, password})         gives a connection
//   connection.send(queue, message)               gives the message's id if the library chose it
//   connection.consume(queue, prefetch, deliver)  gives a consumer; calls deliver(message, deliveries, handle)
//   consumer.settle(handle, outcome, reason)
//   consumer.close(unseen)                        with the handles of what was delivered but never received
//   connection.close()                            must also end when the socket has gone
//
// A message has the fields of Python's Message. Its body is a string or a Buffer, and each property is
// {type, value}, as `typed` makes them.
"use strict";

const readline = require("node:readline");
const { setImmediate: nextTurn } = require("node:timers/promises");

/** A property from a plain value, for libraries that do not tell the width of a number. */
function typed(value) {
  if (typeof value === "boolean") return { type: "boolean", value };
  if (typeof value === "number" || typeof value === "bigint") {
    return { type: Number.isInteger(Number(value)) ? "long" : "double", value: Number(value) };
  }
  return { type: "string", value: String(value) };
}

function fromJson({ text, bytes, ...fields }) {
  return { ...fields, body: text ?? Buffer.from(bytes, "base64") };
}

function toJson({ body, ...fields }) {
  if (typeof body === "string") return { ...fields, text: body };
  return { ...fields, bytes: Buffer.from(body ?? []).toString("base64") };
}

/** Turns the deliveries that a library pushes into ones that are asked for. */
class Inbox {
  consumer = null;
  #waiting = [];
  #received = [];
  #wake = () => {};

  deliver = (message, deliveries, handle) => {
    this.#waiting.push({ message, deliveries, handle });
    this.#wake();
  };

  async receive(timeoutMs) {
    if (this.#waiting.length === 0) {
      let timer;
      await new Promise((resolve) => {
        this.#wake = () => resolve(null);
        timer = setTimeout(resolve, timeoutMs);
      });
      clearTimeout(timer);
    }
    const next = this.#waiting.shift();
    if (!next) return null;
    const handle = this.#received.push(next.handle) - 1;
    return { message: toJson(next.message), deliveries: next.deliveries, handle };
  }

  async settle(handle, outcome, reason) {
    await this.consumer.settle(this.#received[handle], outcome, reason);
    // Libraries write on a later turn of the loop, and a crash may follow at once.
    await nextTurn();
    await nextTurn();
  }

  close() {
    return this.consumer.close(this.#waiting.splice(0).map(({ handle }) => handle));
  }
}

function serve(connect) {
  const targets = new Map();
  const keep = (id, target) => {
    targets.set(id, target);
    return id;
  };
  const operations = {
    connect: async (_, request) => keep(request.id, await connect(request)),
    send: (connection, { queue, message }) => connection.send(queue, fromJson(message)),
    async consume(connection, { id, queue, prefetch }) {
      const inbox = new Inbox();
      inbox.consumer = await connection.consume(queue, prefetch, inbox.deliver);
      return keep(id, inbox);
    },
    receive: (inbox, request) => inbox.receive(request.timeout_ms),
    settle: (inbox, { handle, outcome, reason }) => inbox.settle(handle, outcome, reason),
    async close(target, request) {
      targets.delete(request.target);
      await target.close();
    },
  };

  // Whatever a library prints must not pass for a reply.
  console.log = console.error;
  const lines = readline.createInterface({ input: process.stdin });
  lines.on("close", () => process.exit(0));
  lines.on("line", async (line) => {
    const request = JSON.parse(line);
    let reply;
    try {
      reply = { result: await operations[request.op](targets.get(request.target), request) };
    } catch (error) {
      reply = { error: String(error) };
    }
    process.stdout.write(`${JSON.stringify({ id: request.id, ...reply })}\n`);
  });
}

module.exports = { serve, typed };
