import assert from "node:assert/strict";
import { test } from "node:test";
import { App } from "../../simpler_nb/render/static/state/app.js";
import { Channel, KERNEL_GONE, LEFT_OUT, WAITING } from "../../simpler_nb/render/static/state/channel.js";
import { inLayer, layerAt, layerOf, pathOf } from "../../simpler_nb/render/static/state/layers.js";
import { TimeWindow } from "../../simpler_nb/render/static/state/time_window.js";
import { savedModel } from "./fixtures.js";

const open = (model = savedModel()) => new App(model, () => {});

test("the state at a step does not depend on the way there", () => {
  const { run } = open();
  for (const steps of [[5], [9, 5], [0, 9, 2, 5]]) {
    for (const step of steps) run.moveTo(step);
    assert.deepEqual([[...run.states], run.taskOn(0), run.nextStepOf(2)], [[4, 3, 1], 1, 7]);
  }
});

test("a task is found by any spelling of its id, its name or its kernel's", () => {
  const { run } = open();
  for (const query of ["r1t1", "(1, 1)", "4294967297", "0x100000001"]) assert.deepEqual(run.search(query).tasks, [2]);
  assert.deepEqual([run.search("MUL").tasks, run.search("copy").tasks, run.search(" ").tasks], [[1, 2], [0, 2], []]);
});

test("a kernel's breakpoint stops at its tasks, whatever they are called", () => {
  const app = open();
  app.toggleBreakpoint("kernel", [0], "every copy");
  assert.deepEqual([app.stops(), app.nextStop()], [[2, 8], 8]);
  app.toggleBreakpoint("kernel", [0], "every copy");
  assert.deepEqual(app.stops(), []);
});

test("a breakpoint that a file cannot honour is refused", () => {
  const app = open();
  app.toggleBreakpoint("write", [0, 0], "write to x");
  assert.deepEqual([app.breakpoints, app.progress()], [[], LEFT_OUT]);
});

test("evidence stays until the step or the selection moves", () => {
  const app = open();
  assert.equal(app.pinned[2], "final");
  app.seek(7);
  assert.equal(app.pinned, null);
  app.seek(6);
  app.select({ task: 2 });
  assert.equal(app.pinned, null);
});

test("back from a witness returns to the step that was left", () => {
  const model = savedModel();
  open(model).seek(2);
  open(model).open("witness", 2, 0);
  const witness = open(model);
  assert.deepEqual([witness.scene.steps, witness.step, witness.delivery.depth], [8, 6, 1]);
  witness.open("back");
  assert.deepEqual([open(model).scene.steps, open(model).step], [9, 2]);
});

test("one request of a name is under way at a time, and a lost kernel is said to be", () => {
  const sent = [];
  const channel = new Channel(
    { on() {}, send: (message) => sent.push(message) },
    { answers: {}, live: true },
    () => {},
  );
  assert.deepEqual([channel.ask("stages", 1), channel.ask("stages", 2), sent.length], [WAITING, WAITING, 1]);
  channel.receive({ id: sent[0].id, answer: { args: [] }, error: "" });
  assert.deepEqual([channel.ask("stages", 1), channel.ask("stages", 2)], [{ args: [] }, WAITING]);
  channel.expire("stages", sent[1].id);
  assert.deepEqual([channel.ask("stages", 1), channel.ask("stages", 2)], [{ args: [] }, KERNEL_GONE]);
});

test("tasks and pictures know their layer", () => {
  const pager = { path: [3], start: 5, length: 10, rounds: 40, perPage: 1 };
  assert.deepEqual(
    [4, 5, 174, 405].map((task) => layerOf([pager], task)?.round),
    [undefined, 0, 16, undefined],
  );
  assert.deepEqual([layerAt([pager], [3, 16, 2]).round, layerAt([pager], [3])], [16, null]);
  assert.deepEqual(pathOf({ pager, round: 99 }), [3, 39]);
  assert.deepEqual(
    [165, 175].map((task) => inLayer({ pager, round: 16 }, task)),
    [true, false],
  );
});

test("the time window frames a selection and never leaves the run", () => {
  const shown = new TimeWindow(100);
  shown.frame(98, 99);
  assert.deepEqual([shown.since, shown.until], [97, 100]);
  shown.zoomBy(1000, 98);
  assert.deepEqual([shown.since, shown.until], [0, 100]);
});
