/** Answers to requests: those that came with the scene at once, and the others from the kernel, if there is one. */

const TYPED_ARRAYS = {
  u1: Uint8Array,
  i2: Int16Array,
  i4: Int32Array,
  u4: Uint32Array,
  i8: BigInt64Array,
  u8: BigUint64Array,
  f4: Float32Array,
  f8: Float64Array,
};
const KEPT_ANSWERS = 60;
const KEPT_FOR_GOOD = ["tasks", "spans", "events"];

/** An array's bytes are a view, base64 text, or a position in `buffers`. @param {any} value @param {any[]} buffers */
function unpack(value, buffers = []) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => unpack(item, buffers));
  if (!("dtype" in value && "data" in value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unpack(item, buffers)]));
  }
  const data = typeof value.data === "number" ? buffers[value.data] : value.data;
  const bytes = typeof data === "string" ? fromBase64(data) : ArrayBuffer.isView(data) ? data : new Uint8Array(data);
  return new TYPED_ARRAYS[value.dtype](bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength));
}

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

export class Channel {
  /** @param {any} model @param {any} scene @param {() => void} onAnswer */
  constructor(model, scene, onAnswer) {
    this.model = model;
    this.scene = scene;
    this.onAnswer = onAnswer;
    this.prefix = Math.random().toString(36).slice(2); // several views can share one model
    /** @type {Map<string, any>} */
    this.answers = new Map();
    /** @type {Map<string, any[]>} the one request of each name that is under way */
    this.pending = new Map();
    this.receive = this.receive.bind(this);
    model.on("msg:custom", this.receive);
  }

  /**
   * The answer, or `{error}`, or null while it is on its way. Panes ask again each time they paint, so a request that
   * has to wait for another of its name is not lost, and one that is out of date is never sent.
   * @param {any[]} request
   */
  get(request) {
    const key = JSON.stringify(request);
    if (!this.answers.has(key) && key in this.scene.answers) this.answers.set(key, unpack(this.scene.answers[key]));
    if (this.answers.has(key)) return this.answers.get(key);
    if (!this.scene.live) return { error: "This was left out of the file." };
    if (!this.pending.has(request[0])) {
      this.pending.set(request[0], request);
      this.model.send({ id: `${this.prefix}:${request[0]}`, request });
    }
    return null;
  }

  /** @param {any} message @param {DataView[]} buffers */
  receive(message, buffers) {
    const [prefix, name] = String(message.id).split(":");
    if (prefix !== this.prefix || !this.pending.has(name)) return;
    const passing = [...this.answers.keys()].filter((key) => !KEPT_FOR_GOOD.includes(JSON.parse(key)[0]));
    for (const key of passing.slice(0, -KEPT_ANSWERS)) this.answers.delete(key);
    const answer = message.error ? { error: message.error } : unpack(message.answer, buffers);
    this.answers.set(JSON.stringify(this.pending.get(name)), answer);
    this.pending.delete(name);
    this.onAnswer();
  }

  close() {
    this.model.off("msg:custom", this.receive);
  }
}
