/** Answers the panes' requests: at once from data that came with the run, and otherwise from the Jupyter kernel. */

/**
 * anywidget's model, or the stand-in of an exported page.
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(name: string, value: unknown) => void} set
 * @property {() => void} save_changes
 * @property {(event: string, listener: (...args: any[]) => void) => void} on
 * @property {(event: string, listener: (...args: any[]) => void) => void} off
 * @property {(message: {id: string, request: unknown[]}, callbacks?: object) => void} send
 * @property {{kernel?: any}} [widget_manager]
 */

/** @type {Record<string, new (source: any) => any>} */
const TYPED_ARRAYS = {
  u1: Uint8Array,
  u2: Uint16Array,
  i2: Int16Array,
  i4: Int32Array,
  u4: Uint32Array,
  i8: BigInt64Array,
  u8: BigUint64Array,
  f4: Float32Array,
  f8: Float64Array,
};
const KEPT_ANSWERS = 200;
const KEPT_FOR_GOOD = /^\["(run|events|rings|source|cpp|timing|changes)"/;

/** The reason why there is no answer. A pane throws it to have the reason shown instead of its content. */
export class Missing {
  /** @param {string} reason @param {boolean} [coming] */
  constructor(reason, coming = false) {
    this.reason = reason;
    this.coming = coming;
  }
}

export const WAITING = new Missing("Waiting for the Jupyter kernel …", true);
export const KERNEL_GONE = new Missing("The Jupyter kernel was stopped or restarted. Run the cell again.");
export const LEFT_OUT = new Missing("This was left out of the file. To see it, open the run in a notebook.");

/**
 * Turns each `{dtype, data}` into a typed array. `data` is the bytes, or their position in `buffers`.
 * With `narrow`, they are of that type, and count from `base`.
 * @param {any} value @param {ArrayBufferView[]} buffers @returns {any}
 */
export function unpack(value, buffers = []) {
  if (value === null || typeof value !== "object" || (ArrayBuffer.isView(value) && "length" in value)) return value;
  if (Array.isArray(value)) return value.map((item) => unpack(item, buffers));
  if (!("dtype" in value && "data" in value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unpack(item, buffers)]));
  }
  const data = typeof value.data === "number" ? buffers[value.data] : value.data;
  const { buffer, byteOffset, byteLength } = ArrayBuffer.isView(data) ? data : new Uint8Array(data);
  const sent = new TYPED_ARRAYS[value.narrow ?? value.dtype](buffer.slice(byteOffset, byteOffset + byteLength));
  if (!value.narrow) return sent;
  const widened = new TYPED_ARRAYS[value.dtype](sent);
  for (let at = 0; at < widened.length; at++) widened[at] += value.base;
  return widened;
}

export class Channel {
  /** @param {Model} model @param {Wire.Delivery} delivery @param {() => void} onAnswer */
  constructor(model, delivery, onAnswer) {
    this.model = model;
    this.delivery = delivery;
    this.onAnswer = onAnswer;
    this.prefix = Math.random().toString(36).slice(2); // several views can share one model
    this.sent = 0;
    this.gone = false;
    this.waits = 0; // counts the requests that had to wait
    /** @type {Map<string, any>} */
    this.answers = new Map();
    /** @type {string[]} the keys of those that may be forgotten, oldest first */
    this.passing = [];
    /** @type {Map<string, {id: string, key: string}>} the one request of each name that is under way */
    this.pending = new Map();
    this.receive = this.receive.bind(this);
    model.on("msg:custom", this.receive);
  }

  /**
   * Panes ask again each time they paint, so a request that has to wait for another of its name is not lost, and one
   * that is out of date is never sent.
   * @template {keyof Wire.Questions} Name
   * @param {Name} name @param {Wire.Questions[Name][0]} fields @returns {Wire.Questions[Name][1] | Missing}
   */
  ask(name, ...fields) {
    const key = JSON.stringify([name, ...fields]);
    if (!this.answers.has(key) && key in this.delivery.answers) this.keep(key, unpack(this.delivery.answers[key]));
    return this.answers.get(key) ?? (this.delivery.live ? this.send([name, ...fields]) : LEFT_OUT);
  }

  /**
   * Return the answer like `ask`, but throw a Missing instead of returning it.
   * @template {keyof Wire.Questions} Name
   * @param {Name} name @param {Wire.Questions[Name][0]} fields @returns {Wire.Questions[Name][1]}
   */
  need(name, ...fields) {
    const answer = this.ask(name, ...fields);
    if (answer instanceof Missing) throw answer;
    return answer;
  }

  /**
   * Ask for another run, which arrives as a new scene. The returned function reports the progress until then.
   * @template {keyof Wire.Commands} Name
   * @param {Name} name @param {Wire.Commands[Name][0]} fields @returns {() => Missing | null}
   */
  command(name, ...fields) {
    const key = JSON.stringify([name, ...fields]);
    this.answers.delete(key);
    this.send([name, ...fields]);
    return () => {
      this.waits++;
      const answer = this.answers.get(key) ?? (this.gone ? KERNEL_GONE : WAITING);
      return answer instanceof Missing ? answer : null;
    };
  }

  /** @param {[string, ...unknown[]]} request */
  send(request) {
    const [name] = request;
    if (!this.gone && !this.pending.has(name)) {
      const id = `${this.prefix}:${name}:${this.sent++}`;
      this.pending.set(name, { id, key: JSON.stringify(request) });
      // A kernel that goes idle again without replying is a new one, which has never heard of this debugger.
      const status = (/** @type {any} */ message) =>
        message.content.execution_state === "idle" && setTimeout(() => this.expire(name, id), 500);
      try {
        this.model.send({ id, request }, { iopub: { status } });
      } catch {
        this.gone = true;
      }
    }
    this.waits++;
    return this.gone ? KERNEL_GONE : WAITING;
  }

  /** @param {string} name @param {string} id */
  expire(name, id) {
    if (this.pending.get(name)?.id === id) this.lose();
  }

  lose() {
    this.gone = true;
    this.onAnswer();
  }

  /** @param {Wire.Reply} reply @param {DataView[]} [buffers] */
  receive(reply, buffers) {
    const name = String(reply.id).split(":")[1];
    const request = this.pending.get(name);
    if (request?.id !== reply.id) return;
    for (const [key, answer] of Object.entries(reply.also ?? {})) this.keep(key, unpack(answer, buffers));
    this.keep(request.key, reply.error ? new Missing(reply.error) : unpack(reply.answer ?? {}, buffers));
    this.pending.delete(name);
    this.gone = false;
    this.onAnswer();
  }

  /** @param {string} key @param {unknown} answer */
  keep(key, answer) {
    this.answers.set(key, answer);
    if (!KEPT_FOR_GOOD.test(key) && this.passing.push(key) > KEPT_ANSWERS)
      this.answers.delete(this.passing.shift() ?? "");
  }

  close() {
    this.model.off("msg:custom", this.receive);
  }
}
