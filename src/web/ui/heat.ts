import type { HeatMap } from "./api";
import { byId } from "./dom";
import { colors, count, duration, shardColor } from "./format";

const ramp = [[13, 20, 38], [40, 38, 105], [125, 45, 130], [215, 75, 95], [252, 160, 70], [255, 243, 180]];

function heatColor(level: number): string {
  const place = level * (ramp.length - 1);
  const low = ramp[Math.floor(place)] ?? [];
  const high = ramp[Math.ceil(place)] ?? [];
  return `rgb(${low.map((part, index) => Math.round(part + ((high[index] ?? part) - part) * (place % 1))).join()})`;
}

// Ranges run down the page and time across it. The strip on the left shows each range's owner.
export function showHeat({ rows, columns }: HeatMap, source: string): void {
  const canvas = byId<HTMLCanvasElement>("heat");
  const pen = canvas.getContext("2d");
  if (pen === null) return;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  const labels = rows.map((row) => row.range.split("..")[0] ?? "");
  const margin = { left: 22 + Math.ceil(Math.max(0, ...labels.map((label) => pen.measureText(label).width))), bottom: 20 };
  const width = canvas.clientWidth - margin.left;
  const height = canvas.clientHeight - margin.bottom;
  const most = Math.max(0, ...columns.map((column) => Math.max(...column.requests_per_s)));
  byId("heat-note").textContent =
    most > 0 ? `ranges over time, from the ${source}; the brightest takes ${count(most)} a second` : "no requests have been seen yet";

  // Whole pixels, or the cells show seams.
  const x = (index: number): number => margin.left + Math.round((index * width) / columns.length);
  const y = (index: number): number => Math.round((index * height) / rows.length);
  columns.forEach((column, across) => {
    column.requests_per_s.forEach((rate, down) => {
      pen.fillStyle = heatColor(most > 0 ? Math.sqrt(rate / most) : 0);
      pen.fillRect(x(across), y(down), x(across + 1) - x(across), y(down + 1) - y(down));
    });
    if (across % Math.ceil(columns.length / Math.min(6, width / 90)) === 0 && x(across) < canvas.clientWidth - 50) {
      pen.fillStyle = colors.dim;
      pen.fillText(`${duration(column.age_s)} ago`, x(across), height + 15);
    }
  });
  pen.textAlign = "right";
  pen.textBaseline = "top";
  rows.forEach((row, down) => {
    pen.fillStyle = shardColor(row.shard);
    pen.fillRect(margin.left - 12, y(down), 7, y(down + 1) - y(down));
    if (down % Math.ceil(rows.length / 8) === 0) {
      pen.fillStyle = colors.dim;
      pen.fillText(labels[down] ?? "", margin.left - 20, y(down));
    }
  });

  canvas.onmousemove = (event): void => {
    const down = Math.floor((event.offsetY / height) * rows.length);
    const row = rows[down];
    const rate = columns[Math.floor(((event.offsetX - margin.left) / width) * columns.length)]?.requests_per_s[down];
    canvas.title = row ? `${row.range} on ${row.shard}${rate === undefined ? "" : `: ${count(rate)} a second`}` : "";
  };
}
