// What `ballast serve` answers, and how to ask it.

export interface Shard {
  name: string;
  up: boolean;
  cordoned: boolean;
  draining: boolean;
  fair_share: number;
  bytes: number;
  capacity_bytes: number;
  requests_per_s: number;
  p99_ms: number | null;
  full_in_s: number | null;
  forecast: string;
}

export interface Move {
  id: number;
  stage: string;
  from: string;
  to: string;
  slice: string;
  paused: boolean;
  deferred: boolean;
  can_pause: boolean;
  can_abort: boolean;
  progress: number;
  rows_copied: number;
  estimated_bytes: number;
  bytes_per_s: number;
  eta_s: number | null;
  pause_ms: number | null;
  waiting: string;
  error: string;
}

export interface Hot {
  source: string;
  findings: { kind: string; shard: string; explanation: string; commands: string[] }[];
  keys: { key: string; shard: string; share: number }[];
}

export interface HeatMap {
  rows: { range: string; shard: string }[];
  columns: { age_s: number; requests_per_s: number[] }[];
}

export interface Proposal {
  id: string;
  moves: number;
  bytes: number;
  minimum_bytes: number;
  shards: { name: string; before: number; after: number }[];
}

export interface State {
  fleet: string;
  version: number;
  problem: string;
  routers: number;
  autopilot: string;
  shards: Shard[];
  moves: Move[];
  hot: Hot;
  heat_map: HeatMap;
  proposal: Proposal | null;
  history: { version: number; created_at: string; who: string; why: string }[];
}

export interface Comparison {
  keys: number;
  schemes: { scheme: string; moved: number; minimum: number; largest: number }[];
}

const tokenKey = "ballast token";

// A token in the address's fragment never reaches a server's log. Keep it out of the history too.
export function takeTokenFromAddress(): void {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  sessionStorage.setItem(tokenKey, token);
  history.replaceState(null, "", location.pathname);
}

async function read<Answer>(response: Response): Promise<Answer> {
  const body: unknown = await response.json();
  if (!response.ok) throw new Error((body as { error: { message: string } }).error.message);
  return body as Answer;
}

function ask(method: string, path: string): Promise<Response> {
  const token = sessionStorage.getItem(tokenKey);
  return fetch(path, {
    method,
    headers: token === null ? {} : { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(60_000),
  });
}

export async function get<Answer>(path: string): Promise<Answer> {
  const response = await ask("GET", path);
  if (response.status === 401) sessionStorage.removeItem(tokenKey);
  return read(response);
}

// Asks for the token until the server accepts it or the user gives up.
export async function post(path: string, askToken: () => Promise<string | null>): Promise<void> {
  for (;;) {
    const response = await ask("POST", path);
    if (response.status !== 401) return read(response);
    sessionStorage.removeItem(tokenKey);
    const token = await askToken();
    if (token === null) return;
    sessionStorage.setItem(tokenKey, token);
  }
}
