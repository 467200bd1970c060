// Charts by Plotly, which is large and so is loaded only when a chart is first drawn.

import { el, failure, fill } from "./dom.js";

const MOST_SPECTRA = 60;
let library = null;

function plotly() {
  library ??= new Promise((resolve, reject) => {
    document.head.append(el("script", { src: "static/plotly/plotly.min.js", onload: () => resolve(window.Plotly), onerror: reject }));
  });
  return library;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// Plotly reads a little HTML in its labels.
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function chart(description, traces, x, y, shapes = []) {
  const node = el("div.chart", { role: "img", "aria-label": description });
  const axis = ({ title, ...rest }) => ({ title: { text: title, standoff: 8 }, gridcolor: colour("line"), zeroline: false, fixedrange: true, automargin: true, ...rest });
  const layout = {
    xaxis: axis(x), yaxis: axis(y), shapes, showlegend: false, bargap: 0.08, hovermode: "closest",
    margin: { t: 8, r: 8, b: 40, l: 48 }, paper_bgcolor: "transparent", plot_bgcolor: "transparent",
    font: { color: colour("muted"), family: getComputedStyle(document.body).fontFamily },
  };
  // Drawn once it is on the page and has a width.
  new ResizeObserver((_, observer) => {
    if (!node.clientWidth) return;
    observer.disconnect();
    plotly().then(
      (Plotly) => Plotly.newPlot(node, traces, layout, { displayModeBar: false, responsive: true }),
      () => fill(node, failure("The chart library could not be loaded.")),
    );
  }).observe(node);
  return node;
}

export function marginChart({ edges, counts }, rows) {
  const middles = counts.map((_, bin) => (edges[bin] + edges[bin + 1]) / 2);
  const marker = { color: middles.map((margin) => colour(margin < 0 ? "bad" : "accent")) };
  return chart("Histogram of margins", [{ type: "bar", x: middles, y: counts, marker, hoverinfo: "x+y" }], { title: "margin" }, { title: rows });
}

export function spectrumChart(spectra) {
  const traces = spectra.filter(({ trace }) => trace > 0).slice(0, MOST_SPECTRA).map(({ name, eigenvalues, trace }) => ({
    x: eigenvalues.map((_, rank) => rank + 1),
    y: eigenvalues.map((value) => value / trace),
    hovertext: escaped(name), hoverinfo: "text+y", mode: "lines+markers", opacity: 0.55,
    line: { color: colour("accent"), width: 1.5 }, marker: { size: 4 },
  }));
  return chart("Leading eigenvalues of each kernel", traces, { title: "eigenvalue", dtick: 1 }, { title: "share of the trace", type: "log", dtick: 1 });
}

export function convergenceChart(points, tolerance) {
  const gaps = points.map(({ gap }) => Math.max(gap, 1e-10));
  const x = points.map((_, check) => check + 1);
  const traces = [
    { x, y: gaps, hovertext: points.map(({ solver }) => solver), hoverinfo: "text+y", mode: "lines+markers", line: { color: colour("accent") } },
    { x: [0.5, x.length + 0.5], y: [tolerance, tolerance], hoverinfo: "skip", mode: "lines", line: { color: colour("muted"), dash: "dash", width: 1 } },
  ];
  return chart("Duality gap at each check", traces, { title: "check", dtick: Math.ceil(x.length / 10) }, { title: "duality gap", type: "log", dtick: "D2", tickformat: ".2~p" });
}
