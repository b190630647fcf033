import { get, post, type State, takeTokenFromAddress } from "./api";
import { showPlan, startSchemes } from "./charts";
import { byId } from "./dom";
import { shardColor } from "./format";
import { showHeat } from "./heat";
import { showFigures, showHistory, showHot, showMoves, showShards } from "./panels";

const refreshMs = 1000;

function showProblem(text: string): void {
  byId("problem").textContent = text;
  byId("problem").hidden = text === "";
}

async function refresh(): Promise<void> {
  try {
    const state = await get<State>("api/state");
    for (const shard of state.shards) shardColor(shard.name);
    showProblem(state.problem);
    showFigures(state);
    showShards(state.shards);
    showHeat(state.heat_map, state.hot.source);
    showMoves(state.moves);
    showHot(state.hot);
    showPlan(state);
    showHistory(state.history);
  } catch (error) {
    showProblem(`This page is out of date: ${(error as Error).message}`);
  }
  setTimeout(() => void refresh(), refreshMs);
}

function askToken(): Promise<string | null> {
  const dialog = byId<HTMLDialogElement>("token-dialog");
  const input = byId<HTMLInputElement>("token");
  input.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = (): void => resolve(dialog.returnValue === "ok" ? input.value.trim() : null);
  });
}

document.addEventListener("click", (event) => {
  const { post: path, question } = (event.target as HTMLElement).dataset;
  if (path === undefined || (question && !confirm(question))) return;
  post(path, askToken).catch((error: Error) => alert(error.message));
});

takeTokenFromAddress();
startSchemes();
void refresh();
