import type { Hot, Move, Shard, State } from "./api";
import { byId, h, show, styled, table } from "./dom";
import { bytes, count, duration, percent, shardColor, sum } from "./format";

function shardName(name: string): HTMLElement {
  return styled(h("span.shard", name), { color: shardColor(name) });
}

// `fill` and `tick` run from 0 to 1.
function bar(shard: string, fill: number, tick?: number): HTMLElement {
  return styled(h("div.bar", h("i"), tick !== undefined && tick > 0 && h("b")), {
    color: shardColor(shard),
    fill: percent(fill || 0),
    tick: percent(tick ?? 0),
  });
}

export function actionButton(selector: string, label: string, path: string, question = ""): HTMLElement {
  const button = h(selector, label);
  Object.assign(button.dataset, { post: path, question });
  return button;
}

export function showFigures(state: State): void {
  const total = sum(state.shards.map((shard) => shard.bytes));
  const skew = Math.max(
    ...state.shards.map((shard) => (shard.fair_share > 0 ? shard.bytes / total / shard.fair_share : 0)),
  );
  const figure = (name: string, value: string, tone = ""): HTMLElement => h("div", h("dt", name), h(`dd${tone}`, value));
  byId("fleet").textContent = `fleet ${state.fleet}`;
  show(
    byId("figures"),
    figure("Shards up", `${state.shards.filter((shard) => shard.up).length} / ${state.shards.length}`,
      state.shards.every((shard) => shard.up) ? "" : ".hot"),
    figure("Data", bytes(total)),
    figure("Fullest / fair", total > 0 ? `${skew.toFixed(2)}×` : "–", state.proposal ? ".warm" : ""),
    figure("Requests / s", count(sum(state.shards.map((shard) => shard.requests_per_s)))),
    figure("Moving", `${bytes(sum(state.moves.map((move) => move.bytes_per_s)))}/s`),
    figure("Routers", count(state.routers)),
    figure("Map", `v${state.version}`),
  );
}

function outlook(shard: Shard): HTMLElement {
  if (!shard.up) return h("td.hot", "unreachable");
  if (shard.draining) return h("td.warm", "draining");
  if (shard.cordoned) return h("td.warm", "cordoned");
  if (shard.full_in_s === null) {
    return h("td.dim", shard.capacity_bytes > 0 ? `of ${bytes(shard.capacity_bytes)}` : "ok");
  }
  const cell = h(shard.full_in_s < 30 * 86_400 ? "td.hot" : "td.dim",
    shard.full_in_s > 0 ? `full in ${duration(shard.full_in_s)}` : "full");
  cell.title = shard.forecast;
  return cell;
}

export function showShards(shards: Shard[]): void {
  const barsOf = (measure: (shard: Shard) => number): ((shard: Shard) => HTMLElement) => {
    const total = sum(shards.map(measure));
    const scale = Math.max(...shards.map((shard) => Math.max(measure(shard), total * shard.fair_share)));
    return (shard) => h("td.wide", bar(shard.name, measure(shard) / scale, (total * shard.fair_share) / scale));
  };
  const size = barsOf((shard) => shard.bytes);
  const load = barsOf((shard) => shard.requests_per_s);
  show(
    styled(byId("shards"), { rows: String(shards.length) }),
    table(
      [h("th", "Shard"), h("th", "Size"), h("th"), h("th", "Requests / s"), h("th"), h("th.number", "p99"), h("th", "Outlook")],
      shards.map((shard) => [
        h("td", shardName(shard.name)),
        size(shard),
        h("td.number", bytes(shard.bytes)),
        load(shard),
        h("td.number", count(shard.requests_per_s)),
        h("td.number.dim", shard.p99_ms === null ? "–" : `${shard.p99_ms.toFixed(1)} ms`),
        outlook(shard),
      ]),
    ),
  );
}

function moveCard(move: Move): HTMLElement {
  const path = `api/moves/${move.id}`;
  const active = ["copying", "verifying", "cleaning"].includes(move.stage);
  const facts = [
    move.rows_copied > 0 && `${count(move.rows_copied)} rows`,
    move.bytes_per_s > 0 && `${bytes(move.bytes_per_s)}/s`,
    move.eta_s !== null && `ETA ${duration(move.eta_s)}`,
    move.pause_ms !== null && `writes paused ${move.pause_ms.toFixed(1)} ms`,
  ].filter(Boolean).join(" · ");
  const reason = move.error || (move.stage === "planned" ? "" : move.waiting);
  const note = h(`span.grow.${move.error ? "hot" : active ? "warm" : "dim"}`, reason);
  note.title = reason;
  return h(
    "div.move",
    h("div.line", h("span.dim", `#${move.id}`), shardName(move.from), "→", shardName(move.to),
      h("span.grow.dim", move.slice),
      h(move.paused ? "span.tag.warm" : active ? "span.tag.good" : "span.tag", move.paused ? "paused" : move.stage),
      move.can_pause &&
        (move.paused || move.deferred || move.error
          ? actionButton("button", "Resume", `${path}/resume`)
          : actionButton("button", "Pause", `${path}/pause`)),
      move.can_abort && actionButton("button", "Abort", `${path}/abort`, `Abort move ${move.id}, and remove what it has copied?`)),
    active && bar(move.to, move.progress),
    (facts !== "" || reason !== "") && h("small.line", facts !== "" && h("span", facts), note),
  );
}

export function showMoves(moves: Move[]): void {
  show(byId("moves"), ...(moves.length > 0 ? moves.map(moveCard) : [h("p.empty", "Nothing has moved yet.")]));
}

export function showHot(hot: Hot): void {
  const top = hot.keys[0];
  if (top === undefined) return show(byId("hot"), h("p.empty", "No requests have been seen yet."));
  show(
    byId("hot"),
    ...hot.findings.map((finding) =>
      h("div.finding", h("b.warm", `${finding.kind} on ${finding.shard}. `), finding.explanation,
        ...finding.commands.map((command) => h("code", command)))),
    table([], hot.keys.slice(0, 20).map((key) => [
      h("td.key", key.key),
      h("td", shardName(key.shard)),
      h("td.clip", bar(key.shard, key.share / top.share)),
      h("td.number", percent(key.share)),
    ])),
  );
}

export function showHistory(history: State["history"]): void {
  show(
    byId("history"),
    table([], history.map((entry) => [
      h("td", h("span.tag", `v${entry.version}`)),
      h("td.clip", entry.why),
      h("td.dim.key", entry.who),
      h("td.dim", `${entry.created_at.slice(0, 16).replace("T", " ")} UTC`),
    ])),
  );
}
