import assert from "node:assert/strict";
import { test } from "node:test";
import { Cells, Flag } from "../../simpler_nb/render/static/state/cells.js";
import { unpack } from "../../simpler_nb/render/static/state/channel.js";
import { apart, fullNumber, shortNumber, subtract } from "../../simpler_nb/render/static/state/numbers.js";
import { Viewport } from "../../simpler_nb/render/static/state/viewport.js";

const viewport = (shape, wrap = 0) =>
  new Viewport({
    shape,
    wrap,
    planes: [{ axes: [Math.max(shape.length - 2, 0), shape.length - 1], at: shape.map(() => 0) }],
  });

test("integers are exact, and nothing small is written as zero", () => {
  const texts = [123456, -2147483648, 2n ** 63n - 1n, 0.00004, -0.0498, 1234.56].map((value) => shortNumber(value, 3));
  assert.deepEqual(texts, ["123456", "-2147483648", "9223372036854775807", "4e-5", "-0.05", "1235"]);
  assert.equal(subtract(2n ** 62n + 1n, 2n ** 62n), 1n);
  assert.equal(fullNumber(Math.fround(0.1), true), "0.1");
});

test("neighbouring floats of every size are told apart", () => {
  for (let exponent = -30; exponent <= 30; exponent++) {
    const got = Math.fround(1.2345 * 10 ** exponent);
    const [ours, theirs] = apart(got, Math.fround(got * (1 + 2 ** -22)), 3);
    assert.notEqual(ours, theirs);
    assert.ok(Math.abs(Number(ours) / got - 1) < 1e-3, ours);
  }
});

test("the readout gives the difference, and says when it is within tolerance", () => {
  const plane = { window: [0, 1, 0, 2], cells: [1, 2], flags: [Flag.WRONG, 0], got: [1, 2.5], want: [1.5, 2.25] };
  const cells = new Cells(plane, plane.window);
  assert.equal(cells.readout(0, true), "1 against 1.5: off by -0.5");
  assert.equal(cells.readout(1, true), "2.5 against 2.25: off by 0.25, within tolerance");
});

test("a window moves no further than it must, and changes plane if it has to", () => {
  const port = viewport([3, 100, 100]);
  port.reveal([2, 50, 9]);
  assert.deepEqual([port.extent([5, 8]), port.at[0]], [[46, 51, 2, 10], 2]);
  port.settle(port.extent([5, 8]));
  port.reveal([2, 47, 3]);
  assert.deepEqual(port.extent([5, 8]), [46, 51, 2, 10]);
  port.pan(999, -999);
  assert.deepEqual(port.extent([5, 8]), [95, 100, 0, 8]);
});

test("padding is no element", () => {
  const port = viewport([11], 8);
  assert.deepEqual([port.indexAt([1, 2]), port.indexAt([1, 3]), port.placeOf([10])], [[10], null, [1, 2]]);
});

test("zooming in ends in numbers, which a reduced plane cannot give", () => {
  const port = viewport([4096, 4096]);
  const reduced = { axes: [0, 1], at: [0, 0], window: [0, 4096, 0, 4096], rows: [] };
  assert.equal(port.planeFor([reduced], port.extent(port.zoom)), reduced);
  for (let times = 0; times < 4; times++) port.zoomBy(0.25, [70, 70]);
  assert.deepEqual([port.numbers, port.planeFor([reduced], port.extent([5, 8]))], [true, undefined]);
});

test("integers that travel narrow come back whole", () => {
  const sent = { dtype: "i4", narrow: "u2", base: -1, data: new Uint16Array([0, 65535]) };
  assert.deepEqual(unpack(sent), new Int32Array([-1, 65534]));
});
