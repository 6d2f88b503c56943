"use strict";

const BOX = { width: 170, height: 52, stepX: 190, stepY: 84, margin: 40 };

/** The boxes in an order in which each follows its sources, except within a cycle. */
function sourcesFirst(boxes) {
  const order = [];
  const entered = new Set();
  for (const root of boxes) {
    if (entered.has(root)) continue;
    entered.add(root);
    const stack = [[root, root.sources.values()]];
    while (stack.length) {
      const [box, pending] = stack.at(-1);
      const source = pending.next().value;
      if (!source) {
        order.push(box);
        stack.pop();
      } else if (!entered.has(source)) {
        entered.add(source);
        stack.push([source, source.sources.values()]);
      }
    }
  }
  return order;
}

/** Puts each box in a row below its sources, and as near to its first user as that allows. */
function rowsOf(boxes) {
  const order = sourcesFirst(boxes);
  for (const box of order) {
    box.row = [...box.sources].reduce((row, source) => Math.max(row, (source.row ?? -1) + 1), 0);
  }
  const lowest = new Map();
  for (const box of order.slice().reverse()) {
    box.row = lowest.get(box) ?? box.row;
    for (const source of box.sources) {
      if (source.row < box.row) lowest.set(source, Math.min(lowest.get(source) ?? Infinity, box.row - 1));
    }
  }
  const rows = [];
  for (const box of order) (rows[box.row] ??= []).push(box);
  return rows.filter(Boolean);
}

/** Gives each box its x and y, under the middle of its sources. Returns the drawing's size. */
function layOut(boxes) {
  const rows = rowsOf(boxes);
  const widest = rows.reduce((most, row) => Math.max(most, row.length), 1);
  rows.forEach((row, number) => {
    const pull = new Map();
    for (const box of row) {
      const placed = [...box.sources].filter((source) => source.x !== undefined);
      pull.set(box, placed.length ? placed.reduce((sum, { x }) => sum + x, 0) / placed.length : 1e9);
    }
    row.sort((a, b) => pull.get(a) - pull.get(b));
    row.forEach((box, place) => {
      box.x = BOX.margin + (place + (widest - row.length) / 2) * BOX.stepX;
      box.y = BOX.margin + number * BOX.stepY;
    });
  });
  return {
    width: 2 * BOX.margin + widest * BOX.stepX,
    height: 2 * BOX.margin + rows.length * BOX.stepY,
  };
}

/** An edge that skips rows swings out to the right, so that it does not hide behind boxes. */
function edgePath(source, user) {
  const [x1, y1] = [source.x + BOX.width / 2, source.y + BOX.height];
  const [x2, y2] = [user.x + BOX.width / 2, user.y];
  const swing = user.y - source.y === BOX.stepY || Math.abs(x1 - x2) > BOX.width ? 0 : BOX.width;
  return `M${x1},${y1} C${x1 + swing},${y1 + 24} ${x2 + swing},${y2 - 24} ${x2},${y2}`;
}
