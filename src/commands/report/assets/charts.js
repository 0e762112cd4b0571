const POINT_STYLES = ["circle", "triangle", "rect", "rectRot", "crossRot", "star", "cross"];
const FARTHEST_CEILING = 1.6;
const DASHES = [[], [7, 4], [2, 3]];

/** @param {string} name The name of a variable in style.css. */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/** Gives a series its colour and shape. A pair repeats only after 49 series. @param {number} index */
function seriesStyle(index) {
  const colours = themeValue("--series").split(" ");
  const colour = colours[index % colours.length];
  const pointStyle = POINT_STYLES[(index + Math.floor(index / colours.length)) % POINT_STYLES.length];
  return { borderColor: colour, backgroundColor: colour, pointStyle };
}

/** @param {number} value */
function shortNumber(value) {
  return String(Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));
}

/** Names of bars often differ only in their last setting, so the middle is cut. @param {string} name */
function shortName(name) {
  return name.length > 34 ? `${name.slice(0, 12)}\u2026${name.slice(-21)}` : name;
}

function describePoint(point, unit) {
  const interval = point.low === undefined ? "" : ` (${shortNumber(point.low)} to ${shortNumber(point.high)})`;
  return `${shortNumber(point.value)} ${unit}${interval}`;
}

/** Draws each point's interval as a whisker, and a bar's ceiling as a tick. */
const intervalsPlugin = {
  id: "intervals",
  afterDatasetsDraw(chart) {
    const { ctx: pen, scales } = chart;
    const stroke = (width, ...ends) => {
      pen.lineWidth = width;
      pen.beginPath();
      pen.moveTo(ends[0], ends[1]);
      pen.lineTo(ends[2], ends[3]);
      pen.stroke();
    };
    pen.save();
    chart.data.datasets.forEach((dataset, number) => {
      if (!dataset.hasIntervals || !chart.isDatasetVisible(number)) return;
      chart.getDatasetMeta(number).data.forEach(({ x, y }, index) => {
        const { low, high, ceiling } = dataset.data[index];
        const isBar = chart.options.indexAxis === "y";
        const at = (value) => (isBar ? scales.x : scales.y).getPixelForValue(value);
        pen.strokeStyle = isBar ? themeValue("--text") : dataset.borderColor;
        if (low !== undefined) stroke(1.5, ...(isBar ? [at(low), y, at(high), y] : [x, at(low), x, at(high)]));
        if (isBar && ceiling !== undefined) stroke(3, at(ceiling), y - 9, at(ceiling), y + 9);
      });
    });
    pen.restore();
  },
};

const axis = (text, more = {}) => ({ type: "linear", title: { display: true, text }, ...more });
const tooltips = (label) => ({ callbacks: { title: () => "", label } });
const legend = {
  position: "bottom",
  labels: { usePointStyle: true, boxWidth: 8, boxHeight: 8, filter: (item) => item.text !== "" },
};

/** The axis is scaled to the bars. A ceiling far beyond them would leave only slivers, so it is not drawn. */
function barsChart({ bars, unit, omitted, whisker = "95% interval" }) {
  const longest = Math.max(...bars.flatMap((bar) => [bar.value, bar.high ?? 0]));
  const isNear = (bar) => bar.ceiling <= FARTHEST_CEILING * longest;
  const data = bars.map((bar, index) => ({ ...bar, ceiling: isNear(bar) ? bar.ceiling : undefined, x: bar.value, y: String(index) }));
  const largest = Math.max(longest, ...data.map((bar) => bar.ceiling ?? 0));
  const far = bars.filter((bar) => bar.ceiling !== undefined && !isNear(bar)).map((bar) => bar.ceiling);
  const name = (_, index) => [shortName(bars[index].name), shortNumber(bars[index].value)].join("  ");
  const has = (key) => data.some((bar) => bar[key] !== undefined);
  return {
    type: "bar",
    height: 64 + 28 * bars.length,
    caption: [
      has("low") && `Whisker: ${whisker}.`,
      has("ceiling") && "Tick: the hardware's limit.",
      far.length > 0 && `A limit of ${shortNumber(Math.min(...far))} ${unit} lies off the scale.`,
      omitted && `The ${omitted} shortest of ${omitted + bars.length} bars are left out.`,
    ].filter(Boolean).join(" "),
    data: { labels: data.map((bar) => bar.y), datasets: [{ data, hasIntervals: true, maxBarThickness: 18, ...seriesStyle(0) }] },
    options: {
      indexAxis: "y",
      scales: {
        x: axis(unit, { suggestedMax: 1.02 * largest, beginAtZero: true }),
        y: { grid: { display: false }, ticks: { autoSkip: false, callback: name } },
      },
      plugins: { legend: { display: false }, tooltip: tooltips(({ raw }) => `${raw.name}: ${describePoint(raw, unit)}`) },
    },
  };
}

function rooflineChart({ points, roofs }) {
  const intensities = points.map((point) => point.x);
  const [left, right] = [Math.min(...intensities) / 2, Math.max(...intensities) * 2];
  const lines = roofs.map(({ name, bandwidth, peak }, index) => ({
    label: "",
    data: [left, Math.min(right, Math.max(left, peak / bandwidth)), right].map((x) => ({ x, y: Math.min(peak, x * bandwidth), name })),
    showLine: true,
    pointRadius: 0,
    borderWidth: 1.5,
    borderColor: themeValue("--faint"),
    borderDash: DASHES[index % DASHES.length],
    order: 2,
  }));
  const enginesFirst = [...points].sort((first, second) => second.is_engine - first.is_engine);
  const series = [...new Set(enginesFirst.map((point) => point.series))].map((label, index) => {
    const data = points.filter((point) => point.series === label);
    const size = data[0].is_engine ? { pointRadius: 7, borderWidth: 2.5 } : { pointRadius: 3.5, order: 1 };
    return { label, data, ...seriesStyle(index), ...size };
  });
  const callback = (value) => (Number.isInteger(Math.round(Math.log10(value) * 1e6) / 1e6) ? String(value) : null);
  const logarithmic = { type: "logarithmic", ticks: { callback } };
  return {
    type: "scatter",
    height: 360,
    caption: `${roofs.map((roof, index) => `${["Solid", "Dashed", "Dotted"][index % 3]}: ${roof.name}.`).join(" ")} Work in cache can pass the slope.`,
    data: { datasets: [...series, ...lines] },
    options: {
      scales: {
        x: axis("Operations for each byte", { ...logarithmic, min: left, max: right }),
        y: axis("Billion operations a second", { ...logarithmic, suggestedMax: 1.5 * Math.max(0, ...roofs.map((roof) => roof.peak)) }),
      },
      plugins: { legend, tooltip: tooltips(({ raw, dataset }) => `${dataset.label} ${raw.name}: ${shortNumber(raw.y)}`) },
    },
  };
}

function depthChart({ lines }) {
  const place = (points, key = "value") => points.map((point) => ({ ...point, x: point.depth, y: point[key] }));
  const datasets = lines.flatMap(({ name, measured = [], predicted = [], basis }, index) => {
    const style = { ...seriesStyle(index), showLine: true };
    const band = { label: "", showLine: true, pointRadius: 0, borderWidth: 0, backgroundColor: `${style.borderColor}22` };
    return [
      { ...style, label: name, data: place(measured), pointRadius: 5, hasIntervals: true },
      { ...style, label: `${name}, ${basis}`, data: place(predicted), pointRadius: 0, pointStyle: "line", borderDash: DASHES[1], borderWidth: 1.5 },
      { ...band, data: place(predicted, "low") },
      { ...band, data: place(predicted, "high"), fill: "-1" },
    ].filter((dataset) => dataset.data.length > 0);
  });
  return {
    type: "scatter",
    height: 360,
    caption: lines.some((line) => line.predicted)
      ? "Dashed, with its error band: what was predicted before this run."
      : "There is no prediction: the model's file, or the machine, is not at hand.",
    data: { datasets },
    options: {
      scales: { x: axis("Tokens in the KV cache", { bounds: "data", ticks: { includeBounds: false } }), y: axis("tok/s", { beginAtZero: true }) },
      plugins: { legend, tooltip: tooltips(({ raw }) => describePoint(raw, "tok/s")) },
    },
  };
}

/** Writes each point's name, and any size, beside it, in the datasets that ask for that. */
const namesPlugin = {
  id: "names",
  afterDatasetsDraw(chart) {
    const pen = chart.ctx;
    pen.save();
    Object.assign(pen, { fillStyle: themeValue("--text"), textAlign: "left", textBaseline: "middle" });
    chart.data.datasets.forEach((dataset, number) => {
      if (!dataset.hasNames || !chart.isDatasetVisible(number)) return;
      chart.getDatasetMeta(number).data.forEach(({ x, y, options }, index) => {
        const { name, size } = dataset.data[index];
        const text = [name, size].filter(Boolean).join(", ");
        const width = pen.measureText(text).width;
        const right = x + options.radius + 4;
        pen.fillText(text, right + width > chart.width ? x - options.radius - 4 - width : right, y);
      });
    });
    pen.restore();
  },
};

function quantsChart({ points, test }) {
  const largest = Math.max(...points.map((point) => point.bytes));
  const kindOf = (point) => (point.is_chosen ? 0 : point.is_beaten ? 2 : 1);
  const datasets = ["The choice", "Not beaten", "Beaten on all three"].map((label, kind) => {
    const data = points.filter((point) => kindOf(point) === kind).map((point) => ({ ...point, x: point.loss, y: point.value }));
    const pointRadius = data.map((point) => 14 * Math.sqrt(point.bytes / largest));
    const faint = kind === 2 ? { borderColor: themeValue("--faint"), backgroundColor: "transparent" } : {};
    const look = { ...seriesStyle(kind), pointStyle: "circle", pointRadius, pointHoverRadius: pointRadius, clip: false };
    return { label, data, ...look, ...faint, hasIntervals: true, hasNames: true };
  });
  return {
    type: "scatter",
    height: 360,
    caption: "Up and to the left is better. A circle's area is the model's size. Whisker: 95% interval.",
    data: { datasets: datasets.filter((dataset) => dataset.data.length > 0) },
    options: {
      scales: { x: axis("KL divergence, nats", { grace: "10%", min: 0 }), y: axis(`${test}, tok/s`, { grace: "10%" }) },
      plugins: { legend, tooltip: tooltips(({ raw }) => `${raw.name}: ${describePoint(raw, "tok/s")}, KL ${shortNumber(raw.loss)}`) },
    },
  };
}

function curvesChart({ curves, x, y, unit, limit }) {
  const all = curves.flatMap((curve) => curve.points);
  const datasets = curves.map(({ name, points }, index) => ({
    ...seriesStyle(index),
    label: name,
    data: points.map((point) => ({ ...point, y: point.value })),
    showLine: true,
    pointRadius: 4,
    borderWidth: 2,
    hasIntervals: true,
    hasNames: index === 0,
  }));
  const knees = all.filter((point) => point.is_knee).map((point) => ({ ...point, y: point.value }));
  const ring = { pointRadius: 10, borderWidth: 1.5, borderColor: themeValue("--text"), backgroundColor: "transparent" };
  if (knees.length > 0) datasets.push({ ...ring, label: "Knee", data: knees });
  const ends = [Math.min(...all.map((point) => point.x)), Math.max(...all.map((point) => point.x))];
  const line = { showLine: true, pointRadius: 0, pointStyle: "line", borderWidth: 1.5, borderDash: DASHES[1], borderColor: themeValue("--alarm") };
  if (limit !== undefined) datasets.push({ ...line, label: "Limit", data: ends.map((end) => ({ x: end, y: limit, value: limit })) });
  const describe = ({ raw, dataset }) => `${[dataset.label, raw.name, raw.detail].filter(Boolean).join(", ")}: ${describePoint(raw, unit)}`;
  const isByTurn = x === "Turn";
  return {
    type: "scatter",
    height: 340,
    caption: `Points are medians.${all.some((point) => point.low !== undefined) ? " Whisker: as far as 9 in 10 requests." : ""}`,
    data: { datasets },
    options: {
      scales: { x: axis(x, isByTurn ? { offset: true, ticks: { precision: 0 } } : { grace: "12%" }), y: axis(y, { beginAtZero: true, suggestedMax: 1.05 * Math.max(...all.map((point) => point.high ?? point.value)) }) },
      plugins: { legend, tooltip: tooltips(describe) },
    },
  };
}

function historyChart({ points, unit }) {
  const data = points.map((point, x) => ({ ...point, x, y: point.value }));
  const alarm = themeValue("--alarm");
  const marks = { label: "Regression", pointStyle: "crossRot", pointRadius: 10, borderWidth: 3, borderColor: alarm };
  const callback = (x) => points[x]?.started.slice(5, 16).replace("T", " ");
  return {
    type: "scatter",
    height: 280,
    caption: unit === "us" ? "Lower is faster." : "Higher is faster.",
    data: {
      datasets: [
        { ...marks, data: data.filter((point) => point.regression) },
        { ...seriesStyle(0), label: "Median", data, showLine: true, hasIntervals: true },
      ],
    },
    options: {
      scales: { x: axis("Run", { offset: true, ticks: { precision: 0, callback } }), y: axis(unit, { beginAtZero: true }) },
      plugins: { legend, tooltip: tooltips(({ raw }) => `${raw.id}: ${describePoint(raw, unit)}`) },
    },
  };
}

const CHART_MAKERS = { bars: barsChart, roofline: rooflineChart, depth: depthChart, quants: quantsChart, curves: curvesChart, history: historyChart };
const drawnCharts = new Map();

/** Draws a chart, or redraws it in the present theme. @param {HTMLCanvasElement} canvas */
function drawChart(canvas, chart) {
  Chart.getChart(canvas)?.destroy();
  Object.assign(Chart.defaults, {
    color: themeValue("--text"),
    borderColor: themeValue("--rule"),
    animation: false,
    maintainAspectRatio: false,
  });
  new Chart(canvas, { ...CHART_MAKERS[chart.type](chart), plugins: [intervalsPlugin, namesPlugin] });
  drawnCharts.set(canvas, chart);
}

function chartNode(chart) {
  if (typeof Chart === "undefined") return element("p", { className: "faint" }, "This llm-dyno was built without Chart.js.");
  const { height, caption } = CHART_MAKERS[chart.type](chart);
  const canvas = element("canvas", { role: "img", ariaLabel: chart.title });
  const plot = element("div", { className: "plot" }, canvas);
  plot.style.height = `${height}px`;
  queueMicrotask(() => drawChart(canvas, chart)); // By then it is in the page, and has a size.
  return element("div", {}, plot, element("p", { className: "faint" }, caption));
}
