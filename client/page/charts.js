// Line charts. dygraphs writes its labels as markup, so it is given no name: the legends are the page's own.

let charts = []; // Each {box, draw, graph}. One can be drawn only once it is in the document.

function drawCharts() {
  for (const chart of charts) {
    if (chart.box.isConnected) chart.graph ??= chart.draw();
    else chart.graph?.destroy();
  }
  charts = charts.filter((chart) => chart.box.isConnected);
}

// Shows `build(choice)`, and builds it again for each new choice. Returns the choice's control and the content.
function switchable(label, values, first, build, textOf) {
  const content = element("div", {}, build(first));
  const choose = (value) => {
    content.replaceChildren(...element("div", {}, build(value)).childNodes);
    drawCharts();
  };
  return [chooser(label, values, first, choose, textOf), content];
}

// The range of x that several charts share, with controls that a finger or a keyboard can use too.
class Zoom {
  range = null;

  constructor(xName) {
    const onchange = () => {
      const [from, to] = this.inputs.map((input, end) => (input.value === "" ? this.extremes[end] : input.valueAsNumber));
      this.set(from < to ? [from, to] : null);
    };
    this.inputs = ["from", "to"].map((end) => element("input", { type: "number", ariaLabel: `${xName} ${end}`, onchange }));
    this.extremes = [Infinity, -Infinity];
    this.controls = [xName, this.inputs[0], "to", this.inputs[1], element("button", { onclick: () => this.set(null) }, "All")];
  }

  include(first, last) {
    this.extremes = [Math.min(this.extremes[0], first), Math.max(this.extremes[1], last)];
    this.inputs.forEach((input, end) => (input.placeholder = this.extremes[end]));
  }

  set(range) {
    this.range = range;
    this.inputs.forEach((input, end) => (input.value = range ? Math.round(range[end]) : ""));
    for (const chart of charts) {
      if (chart.zoom === this) chart.graph.updateOptions({ dateWindow: range, valueRange: null });
    }
  }
}

// One row for each point, or for each x if the lines are `aligned`.
function chartRows(lines, aligned) {
  const rows = new Map();
  lines.forEach((line, index) => {
    for (const [x, y] of line.points) {
      const key = aligned ? x : rows.size;
      if (!rows.has(key)) rows.set(key, [x, ...lines.map(() => null)]);
      rows.get(key)[index + 1] = y;
    }
  });
  return [...rows.values()].sort((a, b) => a[0] - b[0]);
}

// Each line is {run, points: [[x, y], ...]}; one without a run is a dashed guide. `bands` are ranges of x to shade.
function lineChart(lines, { xName, zoom, bands = [], range }) {
  const rows = chartRows(lines, Boolean(zoom));
  if (!lines.some((line) => line.run && line.points.some(([, y]) => Number.isFinite(y)))) return note("No values.");
  zoom?.include(rows[0][0], rows.at(-1)[0]);
  const box = styled("div", zoom ? "chart" : "chart tall");
  const legend = styled("div", "legend");
  const showLegend = (row) =>
    legend.replaceChildren(
      ...lines.flatMap(({ run }, index) =>
        run ? element("span", {}, runName(run), row && row[index + 1] !== null && [" ", element("b", {}, decimal(row[index + 1]))]) : []),
      styled("span", "quiet", row && `${xName} ${zoom ? whole(row[0]) : decimal(row[0])}`));
  showLegend(null);

  const shade = (canvas, area, graph) => {
    canvas.fillStyle = "rgba(226, 72, 61, 0.16)";
    for (const band of bands) {
      const [left, right] = band.map((x) => graph.toDomXCoord(x));
      const [from, to] = [Math.max(left - 1, area.x), Math.min(right + 1, area.x + area.w)];
      if (from < to) canvas.fillRect(from, area.y, to - from, area.h);
    }
  };
  const shortNumber = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7, notation: "compact" }).format;
  const draw = () => {
    const rule = getComputedStyle(box).getPropertyValue("--rule");
    const axis = { axisLineColor: rule, gridLineColor: rule, gridLineWidth: 1, axisLabelFontSize: 11, axisLabelFormatter: shortNumber };
    const styleOf = ({ run, points }) =>
      run
        ? { color: run.colour, strokeWidth: points.length > 400 ? 1 : 1.6, drawPoints: points.length <= 30 }
        : { color: "#98a1b0", strokeWidth: 1, strokePattern: [4, 4] };
    // Without the handlers of touches, which would keep a finger from scrolling the page.
    const { mousedown, dblclick, willDestroyContextMyself } = Dygraph.defaultInteractionModel;
    return new Dygraph(box, rows, {
      labels: ["x", ...lines.keys()].map(String),
      series: Object.fromEntries(lines.map((line, index) => [index, styleOf(line)])),
      axes: { x: { ...axis, drawGrid: false, pixelsPerLabel: 64 }, y: { ...axis, axisLabelWidth: 48, pixelsPerLabel: 40 } },
      pointSize: 2.5,
      xRangePad: 8,
      yRangePad: 8,
      connectSeparatedPoints: true,
      showLabelsOnHighlight: false,
      dateWindow: zoom?.range ?? null,
      valueRange: range ?? null,
      interactionModel: { mousedown, dblclick, willDestroyContextMyself },
      highlightCallback: (event, x, points, row) => showLegend(rows[row]),
      unhighlightCallback: () => showLegend(null),
      underlayCallback: shade,
      zoomCallback(from, to) {
        if (zoom && (this.isZoomed("x") || !this.isZoomed("y"))) zoom.set(this.isZoomed("x") ? [from, to] : null);
      },
    });
  };
  charts.push({ box, draw, zoom });
  return [box, legend];
}

// A chart of one column of each run's series, with a choice of the column. `sources` are {run, series, xs}.
function seriesFigure(sources, task, names, first, options, textOf) {
  const build = (name) => {
    const lines = sources.flatMap(({ run, series, xs }) => {
      const column = series.columns.find((one) => one.task === task && one.name === name);
      return column ? { run, points: column.values.map((y, index) => [xs[index], y]).filter(([, y]) => y !== null) } : [];
    });
    return lineChart(lines, options);
  };
  return element("figure", {}, switchable("Metric", names, first, build, textOf));
}

const columnNames = (sources, task) =>
  distinct(sources.flatMap(({ series }) => series.columns.filter((one) => one.task === task).map((one) => one.name)));
