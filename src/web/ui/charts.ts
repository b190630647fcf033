import { BarController, BarElement, CategoryScale, Chart, Legend, LinearScale, Tooltip } from "chart.js";

import { type Comparison, get, type State } from "./api";
import { byId, h, show, table } from "./dom";
import { bytes, colors, count, percent, plural, sum } from "./format";
import { actionButton } from "./panels";

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Legend, Tooltip);
Chart.defaults.color = colors.dim;
Chart.defaults.borderColor = colors.line;
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;

type Bars = Chart<"bar", number[], string>;

// `series` gives each one's color by its name.
function barChart(id: string, along: "x" | "y", series: Record<string, string>, format: (value: number) => string): Bars {
  const across = along === "x" ? "y" : "x";
  return new Chart(byId<HTMLCanvasElement>(id), {
    type: "bar",
    data: {
      labels: [] as string[],
      datasets: Object.entries(series).map(([label, backgroundColor]) => ({
        label, backgroundColor, data: [] as number[], borderRadius: 3, maxBarThickness: 34,
      })),
    },
    options: {
      indexAxis: along,
      maintainAspectRatio: false,
      animation: { duration: 300 },
      scales: {
        [along]: { grid: { display: false }, stacked: along === "y", ticks: { autoSkip: along === "x" } },
        [across]: { stacked: along === "y", ticks: { maxTicksLimit: 5, callback: (value: unknown) => format(Number(value)) } },
      },
      plugins: {
        legend: { align: "end", labels: { boxWidth: 10, boxHeight: 10 } },
        tooltip: { callbacks: { label: (item) => `${item.dataset.label}: ${format(Number(item.raw))}` } },
      },
    },
  });
}

function draw(chart: Bars, labels: string[], ...series: number[][]): void {
  chart.data.labels = labels;
  chart.data.datasets.forEach((dataset, index) => (dataset.data = series[index] ?? []));
  chart.update();
}

const planChart = barChart("plan", "x", { now: "#44557a", after: colors.accent }, bytes);
const schemesChart = barChart("schemes-moved", "y", { "keys that must move": colors.accent, waste: colors.warm }, percent);

export function showPlan({ proposal, autopilot, shards, moves }: State): void {
  byId("autopilot").textContent = autopilot;
  const coming = moves.filter((move) => move.can_abort);
  const gain = (name: string): number =>
    sum(coming.map((move) => move.estimated_bytes * (Number(move.to === name) - Number(move.from === name))));
  const sizes =
    proposal?.shards ?? shards.map(({ name, bytes }) => ({ name, before: bytes, after: bytes + gain(name) }));
  draw(planChart, sizes.map((size) => size.name), sizes.map((size) => size.before), sizes.map((size) => size.after));
  if (proposal === null) {
    const left = `${plural(coming.length, "move")} to go, ${bytes(sum(coming.map((move) => move.estimated_bytes)))}`;
    return show(byId("proposal"), coming.length > 0 ? h("b", left) : h("div.dim", "No moves are proposed."));
  }
  const summary = `${plural(proposal.moves, "move")}, ${bytes(proposal.bytes)}`;
  show(
    byId("proposal"),
    h("div.line", h("b", summary), h("span.grow.dim", `the minimum is ${bytes(proposal.minimum_bytes)}`),
      actionButton("button.primary", "Approve", `api/proposals/${proposal.id}/approve`, `Run ${summary} through cutover?`)),
  );
}

export function startSchemes(): void {
  const form = byId<HTMLFormElement>("schemes-form");
  const field = (name: string): HTMLInputElement => form.elements.namedItem(name) as HTMLInputElement;
  const query = (): string => `api/simulate?from=${field("from").value}&to=${field("to").value}`;
  let running = false;
  // One simulation at a time, and the last one is of where the sliders came to rest.
  const compare = async (): Promise<void> => {
    for (const name of ["from", "to"]) field(`${name}-shown`).value = field(name).value;
    if (running) return;
    running = true;
    const asked = query();
    try {
      const { keys, schemes } = await get<Comparison>(asked);
      byId("schemes-note").textContent = `simulated on ${count(keys)} keys`;
      draw(schemesChart, schemes.map((row) => row.scheme), schemes.map((row) => Math.min(row.moved, row.minimum)),
        schemes.map((row) => Math.max(0, row.moved - row.minimum)));
      show(byId("schemes-table"), table(
        [h("th", "Scheme"), h("th.number", "Moved"), h("th.number", "Fullest / fair")],
        schemes.map((row) => [h("td", row.scheme), h("td.number", percent(row.moved)), h("td.number", `${row.largest.toFixed(2)}×`)]),
      ));
    } catch (error) {
      byId("schemes-note").textContent = (error as Error).message;
    }
    running = false;
    if (asked !== query()) await compare();
  };
  form.addEventListener("input", () => void compare());
  void compare();
}
