// The job graph. CSS places the vertices in layers, and the edges are drawn between them.

const BACKPRESSURED = 0.5;
/** Of an edge's label, in pixels. */
const LETTER_WIDTH = 5.6;

/** The vertices by their distance from the sources. The plan lists producers before consumers. */
function layersOf(job) {
  const [depths, layers] = [new Map(), []];
  job.plan.nodes.forEach((node, index) => {
    const depth = Math.max(-1, ...node.inputs.map((input) => depths.get(input.id))) + 1;
    depths.set(node.id, depth);
    (layers[depth] ??= []).push(job.vertices[index]);
  });
  return layers;
}

function vertexCard(vertex, { isRoot, selected, now }) {
  const { rates, operators, parallelism, watermark } = vertex;
  const pair = (left, right) => html("span", { class: "pair" }, left, right);
  const small = (text) => html("small", {}, text);
  const name = (operator) => html("b", { title: operator.name }, operator.name);
  // An operator's input is the output of the one before it. A chain's head may take only splits.
  const output = (index) => operators[index + 1]?.["read-records-per-second"];
  const rate = (operator, index) => operator["read-records-per-second"] || (output(index) ?? 0);
  const blocked = rates.backpressured > BACKPRESSURED;
  const attributes = {
    class: `node ${vertex.status === "FAILED" ? "bad" : blocked ? "warn" : ""}`,
    "data-key": vertex.id,
    "aria-pressed": vertex.id === selected,
  };
  if (isRoot) {
    const splits = `${count(vertex.metrics["write-records"])} dealt out`;
    return html("button", attributes, html("span", {}, pair(name(operators[0])), small(splits)));
  }
  const load = blocked
    ? `${percent(rates.backpressured)} backpressured`
    : `${percent(rates.busy)} busy`;
  const state = vertex.status === "RUNNING" ? load : vertex.status.toLowerCase();
  return html("button", attributes,
    html("span", {}, operators.map((it, index) => pair(name(it), dim(perSecond(rate(it, index)))))),
    meter(rates),
    html("span", {},
      pair(small(plural(parallelism, "task")), small(state)),
      watermark != null && pair(small("watermark"), small(eventTime(watermark, now)))));
}

function edge(producer, consumer, strategy) {
  const [from, to] = [producer, consumer].map(({ id }) => keyed(byId("nodes"), id));
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, y2] = [to.offsetLeft, to.offsetTop + to.offsetHeight / 2];
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const full = consumer.rates.busy + consumer.rates.backpressured > BACKPRESSURED;
  const width = LETTER_WIDTH * strategy.length + 14;
  return svg("g", { class: full && producer.rates.backpressured > BACKPRESSURED ? "warn" : null },
    svg("path", { d: `M${x1} ${y1}C${x} ${y1} ${x} ${y2} ${x2 - 6} ${y2}` }),
    svg("polygon", { points: `${x2 - 8},${y2 - 4.5} ${x2},${y2} ${x2 - 8},${y2 + 4.5}` }),
    svg("rect", { x: x - width / 2 - 3, y: y - 9, width, height: 18, rx: 9 }),
    svg("text", { x: x - 3, y: y + 3.5 }, strategy.toLowerCase()));
}

function showGraph(job, selected) {
  const layers = layersOf(job);
  const rows = Math.max(...layers.map((layer) => layer.length));
  fill("nodes", layers.map((layer, depth) => {
    const card = (vertex) => vertexCard(vertex, { isRoot: depth === 0, selected, now: job.now });
    const kind = `layer ${depth === 0 ? "roots" : ""} ${layer.length === rows ? "full" : ""}`;
    return html("div", { class: kind }, layer.map(card));
  }));
  const vertex = (id) => job.vertices.find((it) => it.id === id);
  fill("edges", job.plan.nodes.map((node) =>
    node.inputs.map((input) => edge(vertex(input.id), vertex(node.id), input.ship_strategy))));
}

function showTasks(vertex) {
  const flow = ({ metrics, rates }, way) =>
    [perSecond(rates[`${way}-records`]), " ", dim(`${count(metrics[`${way}-records`])} in all`)];
  fill("tasks", vertex && table(
    ["Task", "Status", "Load", "Received", "Sent", "Watermark", "Worker"],
    vertex.subtasks.map((task) => [
      `${task.subtask + 1}/${vertex.parallelism}`,
      pill(task.status),
      meter(task.rates),
      flow(task, "read"),
      flow(task, "write"),
      eventTime(task.watermark, vertex.now),
      mono(task["taskmanager-id"] ?? NOTHING),
    ])));
}

