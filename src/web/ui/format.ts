export const colors = { text: "#e4ebf7", dim: "#8797b4", line: "#1f2b42", accent: "#3dd6c3", warm: "#ffb454" };

const palette = ["#3dd6c3", "#6ea8ff", "#c792ea", "#ffb454", "#9ad86b", "#ff8fb1", "#5fd0f5", "#e5d86a"];
const shardColors = new Map<string, string>();

export function shardColor(name: string): string {
  const color = shardColors.get(name) ?? palette[shardColors.size % palette.length] ?? colors.accent;
  shardColors.set(name, color);
  return color;
}

export function bytes(count: number): string {
  const unit = Math.min(5, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  const scaled = count / 1024 ** unit;
  return `${scaled.toFixed(unit === 0 || scaled >= 100 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB", "PB"][unit]}`;
}

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function percent(share: number): string {
  return `${(share * 100).toFixed(1)}%`;
}

export function duration(seconds: number): string {
  if (seconds < 100) return `${Math.round(seconds)}s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

export function plural(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
