"use strict";

const MOST_MATCHES = 100;
const LONGEST_CAPTION = 26;
const FIRST_VIEW_BOXES = 60;

const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("data").textContent);
const state = { graph: null, unfolded: new Set(), selected: null, zoom: 1 };

// Names come from the model, so they are only ever set as text.
function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  child.textContent = text;
  return child;
}

function addShape(parent, tag, attributes, text = "") {
  const shape = add(parent, tag, text);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

function addButton(parent, text, action) {
  add(parent, "button", text).addEventListener("click", action);
}

function addTable(parent, title, rows) {
  if (!rows.length) return;
  add(parent, "h2", title);
  const table = add(parent, "table");
  for (const row of rows) {
    const line = add(table, "tr");
    for (const cell of row) add(line, "td", cell);
  }
}

/** Gives each node the scopes around it that hold more than one node, outermost first. */
function findScopes(graph) {
  const sizes = new Map();
  for (const node of graph.nodes) {
    // The converter of a .tflite file joins the names of the nodes that it fuses with ";".
    const parts = node.name.split(";")[0].split("/").slice(0, -1);
    node.scopes = parts.map((_, end) => parts.slice(0, end + 1).join("/"));
    if (node.isWeight) continue;
    for (const scope of node.scopes) sizes.set(scope, (sizes.get(scope) ?? 0) + 1);
  }
  for (const node of graph.nodes) node.scopes = node.scopes.filter((scope) => sizes.get(scope) > 1);
}

/** One box for each folded scope, and for each node outside them. */
function visibleBoxes() {
  const boxes = new Map();
  const boxOf = state.graph.nodes.map((node) => {
    if (node.isWeight && node !== state.selected) return null;
    const scope = node.scopes.find((name) => !state.unfolded.has(name));
    const key = scope ?? node;
    if (!boxes.has(key)) boxes.set(key, { scope, nodes: [], sources: new Set() });
    boxes.get(key).nodes.push(node);
    return boxes.get(key);
  });
  state.graph.nodes.forEach((node, index) => {
    const box = boxOf[index];
    for (const source of node.sources.map((number) => boxOf[number])) {
      if (box && source && source !== box) box.sources.add(source);
    }
  });
  return [...boxes.values()];
}

function isMatch(node) {
  const query = byId("search").value.trim().toLowerCase();
  return query !== "" && `${node.name} ${node.type}`.toLowerCase().includes(query);
}

function drawBox(drawing, box) {
  const [node] = box.nodes;
  const isScope = box.scope !== undefined;
  const group = addShape(drawing, "g", {
    class: isScope ? "box scope" : "box",
    transform: `translate(${box.x},${box.y})`,
    tabindex: 0,
    role: "button",
  });
  group.classList.toggle("match", box.nodes.some(isMatch));
  group.classList.toggle("refused", box.nodes.some((item) => !item.canRun));
  group.classList.toggle("selected", box.nodes.includes(state.selected));
  add(group, "title", box.scope ?? node.name);
  addShape(group, "rect", { width: BOX.width, height: BOX.height, rx: isScope ? 14 : 4 });
  const captions = isScope
    ? [box.scope.split("/").at(-1), `${box.nodes.length} nodes`]
    : [node.type, node.name, node.outputs[0]?.[1] ?? ""];
  captions.forEach((text, line) => {
    const short = text.length > LONGEST_CAPTION ? `…${text.slice(1 - LONGEST_CAPTION)}` : text;
    addShape(group, "text", { x: BOX.width / 2, y: (isScope ? 23 : 17) + 14 * line }, short);
  });
  const activate = () => (isScope ? setUnfolded(box.scope, true) : select(node));
  group.addEventListener("click", activate);
  group.addEventListener("keydown", (event) => event.key === "Enter" && activate());
  return group;
}

/** Draws the graph, and scrolls to the box that holds `focus`. */
function draw(focus = null) {
  const drawing = byId("drawing");
  const boxes = visibleBoxes();
  const { width, height } = layOut(boxes);
  drawing.replaceChildren();
  drawing.setAttribute("viewBox", `0 0 ${width} ${height}`);
  drawing.setAttribute("width", width * state.zoom);
  drawing.setAttribute("height", height * state.zoom);
  for (const box of boxes) {
    for (const source of box.sources) addShape(drawing, "path", { class: "edge", d: edgePath(source, box) });
  }
  const groups = boxes.map((box) => drawBox(drawing, box));
  const focused = groups[boxes.findIndex((box) => box.nodes.includes(focus))];
  focused?.scrollIntoView({ block: "center", inline: "center" });
}

function setUnfolded(scope, isUnfolded) {
  state.unfolded[isUnfolded ? "add" : "delete"](scope);
  draw(state.graph.nodes.find((node) => !node.isWeight && node.scopes.includes(scope)));
}

function select(node) {
  state.selected = node;
  for (const scope of node.scopes) state.unfolded.add(scope);
  const details = byId("details");
  details.replaceChildren();
  const facts = [["op", node.canRun ? node.type : `${node.type} (cannot run)`], ...node.attrs];
  addTable(details, node.name, facts);
  addTable(details, "Inputs", node.inputs);
  addTable(details, "Outputs", node.outputs);
  for (const name of node.calls) {
    addButton(details, `Open ${name}`, () => openGraph(model.graphs.find((graph) => graph.name === name)));
  }
  for (const scope of node.scopes) addButton(details, `Fold ${scope}`, () => setUnfolded(scope, false));
  draw(node);
}

/** Shows a graph, with as many levels of scopes unfolded as still give an overview. */
function openGraph(graph) {
  Object.assign(state, { graph, unfolded: new Set(), selected: null });
  byId("graphs").selectedIndex = model.graphs.indexOf(graph);
  byId("details").replaceChildren();
  for (let level = 0; graph.nodes.some((node) => node.scopes[level]); level++) {
    const before = state.unfolded;
    state.unfolded = new Set([...before, ...graph.nodes.map((node) => node.scopes[level])]);
    if (visibleBoxes().length > FIRST_VIEW_BOXES) {
      state.unfolded = before;
      break;
    }
  }
  draw(graph.nodes.find((node) => !node.isWeight));
}

function search() {
  const list = byId("matches");
  list.replaceChildren();
  const matches = model.graphs.flatMap((graph) => graph.nodes.filter(isMatch).map((node) => [graph, node]));
  if (byId("search").value.trim()) add(list, "div", `${matches.length} found`);
  for (const [graph, node] of matches.slice(0, MOST_MATCHES)) {
    addButton(list, `${node.name} (${node.type})`, () => {
      if (graph !== state.graph) openGraph(graph);
      select(node);
    });
  }
  draw();
}

function onClick(id, change) {
  byId(id).addEventListener("click", () => {
    change();
    draw();
  });
}

document.title = byId("title").textContent = model.title;
for (const [title, rows] of Object.entries(model.tables)) addTable(byId("facts"), title, rows);
for (const graph of model.graphs) {
  findScopes(graph);
  add(byId("graphs"), "option", graph.name);
}
byId("graphs").addEventListener("change", (event) => openGraph(model.graphs[event.target.selectedIndex]));
byId("search").addEventListener("input", search);
onClick("fold", () => state.unfolded.clear());
onClick("unfold", () => (state.unfolded = new Set(state.graph.nodes.flatMap((node) => node.scopes))));
onClick("zoom-in", () => (state.zoom *= 1.25));
onClick("zoom-out", () => (state.zoom /= 1.25));
openGraph(model.graphs[0]);
