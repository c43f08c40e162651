// Attempts over time, by worker. It is a canvas, since a job may have tens of thousands.

import { el } from "./dom.js";
import { count, duration } from "./format.js";

const LABEL_PX = 16;
const AXIS_PX = 20;
const KEYS = { map: "map", shuffle: "shuffle", reduce: "reduce", "failed or lost": "bad", "killed or other": "other" };

// Each worker's attempts, in as few lanes as keep them apart.
function lanesByWorker(attempts, end) {
  const workers = new Map();
  for (const attempt of attempts.toSorted((a, b) => a.started - b.started)) {
    if (!workers.has(attempt.worker)) workers.set(attempt.worker, []);
    const lanes = workers.get(attempt.worker);
    const lane = lanes.find((lane) => (lane.at(-1).ended ?? end) <= attempt.started);
    lane ? lane.push(attempt) : lanes.push([attempt]);
  }
  return [...workers].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

function tickStep(span, width) {
  const rough = (90 * span) / width;
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

export function timeline(onPick) {
  const canvas = el("canvas", { role: "img", ariaLabel: "Attempts over time, by worker" });
  const pointed = el("p.faint.pointed");
  const keys = Object.entries(KEYS).map(([label, colour]) => {
    const key = el("span.key", label);
    key.style.setProperty("--swatch", `var(--${colour})`);
    return key;
  });
  const heading = el("h2");
  const element = el("section", heading, el(".row.faint", keys, el("span.key.outline", "speculative")), canvas, pointed);
  let boxes = [];
  let latest = [[], 0, 0];

  function colours() {
    const names = ["line", "faint", "text", ...Object.values(KEYS)];
    return Object.fromEntries(names.map((name) => {
      canvas.style.color = `var(--${name})`;
      return [name, getComputedStyle(canvas).color];
    }));
  }

  function draw(attempts, end, total) {
    latest = [attempts, end, total];
    heading.textContent = total > attempts.length ? `Timeline of the latest ${count(attempts.length)} of ${count(total)} attempts` : "Timeline";
    const [workers, colour, width] = [lanesByWorker(attempts, end), colours(), canvas.clientWidth];
    const laneCount = workers.reduce((total, [, lanes]) => total + lanes.length, 0);
    const lanePx = Math.max(4, Math.min(18, 500 / laneCount));
    const height = workers.length * (LABEL_PX + 4) + laneCount * lanePx + AXIS_PX;
    const scale = Math.min(devicePixelRatio, 16_000 / height);
    [canvas.width, canvas.height] = [width * scale, height * scale];
    const start = attempts.reduce((least, attempt) => Math.min(least, attempt.started), end);
    const span = Math.max(0.01, end - start);
    const x = (time) => ((time - start) / span) * width;
    const pen = canvas.getContext("2d");
    pen.scale(scale, scale);
    pen.font = "12px system-ui, sans-serif";
    pen.strokeStyle = colour.text;
    pen.lineWidth = 1.5;
    pen.setLineDash([3, 2]);
    const fill = (name, ...box) => { pen.fillStyle = colour[name]; pen.fillRect(...box); };
    const write = (text, ...at) => { pen.fillStyle = colour.faint; pen.fillText(text, ...at); };

    for (let at = 0; width && at < span; at += tickStep(span, width)) {
      fill("line", x(start + at), 0, 1, height - AXIS_PX + 4);
      if (x(start + at) < width - 50) write(at ? duration(at) : "0", x(start + at), height - 3);
    }
    boxes = [];
    let top = 0;
    for (const [worker, lanes] of workers) {
      write(worker, 4, top + 12);
      top += LABEL_PX;
      for (const lane of lanes) {
        for (const attempt of lane) {
          const left = x(attempt.started);
          const box = [left, top, Math.max(1, x(attempt.ended ?? end) - left - 1), lanePx - 2];
          const tone = { failed: "bad", lost: "bad", killed: "other" }[attempt.state] ?? KEYS[attempt.kind] ?? "other";
          fill(tone, ...box);
          if (attempt.shuffled) fill("shuffle", left, top, Math.min(box[2], x(attempt.shuffled) - left), box[3]);
          if (attempt.speculative) pen.strokeRect(...box);
          boxes.push([...box, attempt]);
        }
        top += lanePx;
      }
      top += 4;
    }
  }

  const under = ({ offsetX: x, offsetY: y }) =>
    boxes.find(([left, top, width, height]) => x >= left && x <= left + width + 1 && y >= top && y <= top + height)?.[4];
  canvas.onmousemove = (event) => {
    const attempt = under(event);
    canvas.style.cursor = attempt ? "pointer" : "";
    const took = attempt && duration((attempt.ended ?? latest[1]) - attempt.started);
    pointed.textContent = attempt ? [attempt.task, attempt.state, took, attempt.locality].filter(Boolean).join(" · ") : "";
  };
  canvas.onclick = (event) => under(event) && onPick(under(event));
  new ResizeObserver(() => draw(...latest)).observe(pointed);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => element.isConnected && draw(...latest));
  return { element, draw };
}
