"use strict";

const MAX_BARS = 4000; // above this count, the Gantt chart is rasterized
const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "autoScale2d"],
  toImageButtonOptions: { format: "svg" },
};
const GANTT_CONFIG = {
  ...CONFIG,
  doubleClick: false, // Plotly would autoscale to the visible bars, not to the full schedule
  modeBarButtonsToRemove: [...CONFIG.modeBarButtonsToRemove, "resetScale2d"],
};

const NARROW_SCREEN = matchMedia("screen and (max-width: 720px)"); // the same breakpoint as in page.css
const LEGEND_ROW_HEIGHT = 20;

const getElement = (id) => document.getElementById(id);
const escapeMarkup = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function inflateBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function unpackColumn({ kind, isDeltaEncoded, data }) {
  if (kind === "text") return inflateBase64(data).json();
  const ArrayType = kind === "int32" ? Int32Array : Float64Array;
  const planes = new Uint8Array(await inflateBase64(data).arrayBuffer());
  const bytes = new Uint8Array(planes.length);
  const size = ArrayType.BYTES_PER_ELEMENT;
  const count = planes.length / size;
  for (let plane = 0; plane < size; plane++) {
    for (let row = 0; row < count; row++) bytes[row * size + plane] = planes[plane * count + row];
  }
  const values = new Float64Array(new ArrayType(bytes.buffer));
  if (isDeltaEncoded) for (let row = 1; row < count; row++) values[row] += values[row - 1];
  return values;
}

// Decode the schedule at `index`. The inverse of packing.py.
async function unpackSchedule(gantt, index) {
  const schedule = {};
  for (const [name, columnIndex] of Object.entries(gantt.schedules[index])) {
    schedule[name] = await unpackColumn(gantt.columns[columnIndex]);
  }
  return schedule;
}

// Return the bars of `schedule` that intersect the given time range and CPU range.
function findVisibleBars(gantt, schedule, [from, to], [bottom, top]) {
  const bars = [];
  let rangeIndex = 0;
  let sizeIndex = 0;
  schedule.job.forEach((job, run) => {
    const start = schedule.submit[job] + schedule.wait[job] + schedule.lag[run];
    const inView = start < to && start + schedule.length[run] > from;
    let remainingCpus = schedule.cpus[run];
    for (let remainingRanges = schedule.rangeCount[run]; remainingRanges > 0; remainingRanges--) {
      const size = remainingRanges > 1 ? schedule.size[sizeIndex++] : remainingCpus;
      const firstCpu = gantt.bandOffsets[schedule.band[run]] + schedule.firstCpu[rangeIndex++];
      remainingCpus -= size;
      if (inView && firstCpu < top && firstCpu + size > bottom) {
        const colorIndex = gantt.waitEdges.findLastIndex((edge) => edge <= schedule.wait[job]) + 1;
        bars.push({ job, run, start, length: schedule.length[run], firstCpu, size, colorIndex });
      }
    }
  });
  return bars;
}

function timeToPosition(timeAxis, time) {
  const position = time * timeAxis.scale + timeAxis.offset;
  return timeAxis.has_dates ? new Date(position).toISOString().slice(0, -1) : position;
}

function positionToTime(timeAxis, position) {
  if (timeAxis.has_dates) {
    const [year, month = 1, day = 1, hour = 0, minute = 0, second = 0] = position.split(/[-T :]/).map(Number);
    position = Date.UTC(year, month - 1, day, hour, minute) + second * 1000;
  }
  return (position - timeAxis.offset) / timeAxis.scale;
}

function formatDuration(timeAxis, length) {
  const units = [[86400, " d"], [3600, " h"], [60, " min"]];
  const [size, unit] = timeAxis.in_seconds ? (units.find(([size]) => length >= size) ?? [1, " s"]) : [1, ""];
  const digits = length / size >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return (length / size).toLocaleString("en", digits) + unit;
}

function populateTrace(gantt, schedule, trace, bars) {
  if (bars.length === 0) return { ...trace };
  return {
    ...trace,
    base: bars.map((bar) => timeToPosition(gantt.timeAxis, bar.start)),
    x: bars.map((bar) => bar.length * gantt.timeAxis.scale),
    y: bars.map((bar) => bar.firstCpu + bar.size / 2),
    width: bars.map((bar) => bar.size),
    customdata: bars.map(({ job, run, length }) => [
      escapeMarkup(schedule.label[job]),
      escapeMarkup(schedule.user[job]),
      schedule.cpus[run],
      formatDuration(gantt.timeAxis, schedule.wait[job]),
      formatDuration(gantt.timeAxis, length),
      escapeMarkup(gantt.bandNames[schedule.band[run]]),
    ]),
  };
}

function rasterizeBars(gantt, bars, [from, to], [bottom, top]) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 2200, height: 900 });
  const context = canvas.getContext("2d");
  const [xScale, yScale] = [canvas.width / (to - from), canvas.height / (top - bottom)];
  for (const { start, length, firstCpu, size, colorIndex } of bars) {
    context.fillStyle = gantt.figure.data[colorIndex].marker.color;
    context.fillRect((start - from) * xScale, (top - firstCpu - size) * yScale, length * xScale, size * yScale);
  }
  return { source: canvas.toDataURL(), xref: "paper", yref: "paper", x: 0, y: 1, sizex: 1, sizey: 1, sizing: "stretch" };
}

// The compact* functions modify a figure for narrow screens, where side labels would leave too little plot width.
function compactLayout({ layout }) {
  layout.font = { size: 11 };
  layout.margin = { l: 4, r: 8, t: 28, b: 4 };
}

function compactStandings({ data, layout }) {
  layout.height = 90 + 44 * data.length;
  layout.xaxis.title.text = layout.xaxis.title.text.replace(", ", ",<br>");
  layout.yaxis.showticklabels = false;
  layout.yaxis.range = [data.length - 0.6, -0.8];
  layout.annotations = layout.yaxis.ticktext.map((text, y) => ({
    text,
    y,
    x: 0,
    xref: "paper",
    xanchor: "left",
    yshift: 16,
    showarrow: false,
    bgcolor: "white",
    font: { size: 12 },
  }));
}

function compactLegend({ data, layout }) {
  const entryCount = data.filter((trace) => trace.showlegend !== false).length;
  const legendHeight = LEGEND_ROW_HEIGHT * (entryCount + (layout.legend?.title ? 1 : 0)) + 10;
  layout.legend = { ...layout.legend, orientation: "v", tracegroupgap: 0, maxheight: legendHeight + 20 };
  layout.margin.t += legendHeight;
  layout.height += legendHeight - 100;
}

function compactGains({ data: [heatmap], layout }) {
  const longestName = Math.max(...layout.xaxis.ticktext.map((text) => text.length));
  layout.height = 30 + 7 * longestName + 34 * layout.yaxis.ticktext.length;
  layout.margin = { l: 0, r: 0, t: 4, b: 4 };
  layout.xaxis.tickangle = -90;
  layout.yaxis.title = { text: "" };
  layout.yaxis.ticktext = layout.yaxis.ticktext.map((text) => text.replace(/ {2}\((?=[\d,]+\)$)/, "<br>("));
  heatmap.showscale = false;
  heatmap.textfont.size = 11;
}

function adaptToScreen(id, original) {
  const figure = structuredClone(original);
  if (NARROW_SCREEN.matches) {
    compactLayout(figure);
    (id === "standings" ? compactStandings : id.startsWith("gains-") ? compactGains : compactLegend)(figure);
  }
  getElement(id).style.height = `${figure.layout.height}px`;
  return figure;
}

// Set a minimum width at which the text fits in the cells. A wider heat map scrolls horizontally.
function setMinimumWidth(chart, { data: [heatmap], layout }) {
  const context = document.createElement("canvas").getContext("2d");
  context.font = `${heatmap.textfont.size}px ${layout.template.layout.font.family}`;
  const measureWidth = (texts) => Math.max(...texts.map((text) => context.measureText(text).width));
  const labelWidth = measureWidth(layout.yaxis.ticktext.flatMap((text) => text.split("<br>")));
  const marginWidth = heatmap.showscale === false ? 8 : 170;
  const cellWidth = measureWidth(heatmap.text.flat()) + 5;
  chart.style.minWidth = `${Math.ceil(marginWidth + labelWidth + cellWidth * layout.xaxis.ticktext.length)}px`;
  const scroller = chart.parentElement;
  scroller.nextElementSibling.hidden = parseInt(chart.style.minWidth) <= scroller.clientWidth;
}

async function drawFigures(figures) {
  for (const [id, original] of Object.entries(figures)) {
    const figure = adaptToScreen(id, original);
    if (id.startsWith("gains-")) setMinimumWidth(getElement(id), figure);
    await Plotly.react(id, figure.data, figure.layout, CONFIG);
  }
}

async function initializeGantt(gantt) {
  const chart = getElement("gantt");
  const getSelectedIndex = () => getElement("agent").selectedIndex;
  const getTimeRange = (plot) => plot.layout.xaxis.range.map((position) => positionToTime(gantt.timeAxis, position));
  const hasChangedAxes = (change, axes) => Object.keys(change).some((key) => axes.test(key));
  let zoomRange = null; // null for the full time span of the selected schedule
  let unpacked = {};
  let renderQueue = Promise.resolve();

  async function renderChart(timeRange, cpuRange) {
    const index = getSelectedIndex();
    if (unpacked.index !== index) unpacked = { index, schedule: await unpackSchedule(gantt, index) };
    const bars = findVisibleBars(gantt, unpacked.schedule, timeRange, cpuRange);
    const isRasterized = bars.length > MAX_BARS;
    const traces = gantt.figure.data.map((trace, colorIndex) =>
      populateTrace(gantt, unpacked.schedule, trace, isRasterized ? [] : bars.filter((bar) => bar.colorIndex === colorIndex)),
    );
    const { layout } = adaptToScreen("gantt", gantt.figure);
    layout.xaxis.range = timeRange.map((time) => timeToPosition(gantt.timeAxis, time));
    layout.yaxis.range = [...cpuRange];
    layout.images = isRasterized ? [rasterizeBars(gantt, bars, timeRange, cpuRange)] : [];
    layout.dragmode = chart.layout?.dragmode;
    await Plotly.react(chart, traces, layout, GANTT_CONFIG);
    const jobCount = new Set(bars.map((bar) => bar.job)).size.toLocaleString("en");
    getElement("in-view").textContent = `Jobs in view: ${jobCount}.${isRasterized ? " Zoom in for their details." : ""}`;
  }

  function setZoom(timeRange, cpuRange = [0, gantt.cpuLimits[getSelectedIndex()]]) {
    zoomRange = timeRange;
    // Serialize the renders, so that a slow one cannot overwrite a later one.
    renderQueue = renderQueue.then(() => renderChart(timeRange ?? gantt.spans[getSelectedIndex()], cpuRange));
    return renderQueue;
  }

  await setZoom(null);
  getElement("agent").onchange = () => setZoom(zoomRange);
  NARROW_SCREEN.addEventListener("change", () => setZoom(zoomRange));
  getElement("whole").onclick = () => setZoom(null);
  getElement("longest-wait").onclick = () => setZoom(gantt.longestWaits[getSelectedIndex()]);
  chart.on("plotly_doubleclick", () => setZoom(null));
  chart.on("plotly_relayout", (change) => {
    if (hasChangedAxes(change, /^[xy]axis\.range/)) setZoom(getTimeRange(chart), chart.layout.yaxis.range);
  });
  getElement("timeline").on("plotly_relayout", (change) => {
    if (hasChangedAxes(change, /^xaxis\./)) setZoom(change["xaxis.autorange"] ? null : getTimeRange(getElement("timeline")));
  });
}

async function main() {
  const data = JSON.parse(getElement("data").textContent);
  document.head.append(Object.assign(document.createElement("script"), { text: await inflateBase64(data.plotly).text() }));
  await drawFigures(data.figures);
  NARROW_SCREEN.addEventListener("change", () => drawFigures(data.figures));
  if (data.gantt) await initializeGantt(data.gantt);
}

main().then(
  () => (document.body.dataset.state = "ready"),
  (error) => {
    document.body.dataset.state = "failed";
    Object.assign(getElement("failure"), { hidden: false, textContent: `The figures cannot be drawn: ${error}` });
    throw error;
  },
);
