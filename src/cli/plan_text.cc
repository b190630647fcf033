#include "cli/plan_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/output.h"

namespace ballast::cli {
namespace {

using plan::Measure;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t most_rows = 64;

std::string cut_short(Rows rows) {
  const std::size_t hidden = rows.size() - std::min(rows.size(), most_rows + 1);
  rows.resize(rows.size() - hidden);
  return format_table(rows) +
         (hidden == 0 ? "" : fmt::format("and {} more; --json lists all\n", hidden));
}

std::string moves_table(const plan::Plan& plan) {
  Rows rows{{"FROM", "TO", "WHAT", "BYTES", "WHY"}};
  for (const plan::PlannedMove& move : plan.moves) {
    rows.push_back({move.from, move.to, summarize(move.slice), format_bytes(move.load.bytes),
                    (move.canary ? "canary; " : "") + move.reason});
  }
  return cut_short(std::move(rows));
}

std::string balance_table(const plan::Plan& plan, Measure measure) {
  const auto size = [measure](const Load& load) {
    return measure == Measure::bytes ? format_bytes(load.bytes)
                                     : fmt::format("{:.1f}/s", amount(load, measure));
  };
  const auto share = [measure](const Load& load, const Load& fair) {
    return amount(fair, measure) > 0
               ? fmt::format("{:.1f}%", 100 * amount(load, measure) / amount(fair, measure))
               : "-";
  };
  const char* const name = measure == Measure::bytes    ? "BYTES"
                           : measure == Measure::writes ? "WRITES"
                                                        : "READS";
  Rows rows{{"SHARD", fmt::format("{} BEFORE", name), "OF SHARE", "AFTER", "OF SHARE"}};
  for (const plan::Balance& shard : plan.balance) {
    rows.push_back({shard.shard, size(shard.before), share(shard.before, shard.fair),
                    size(shard.after), share(shard.after, shard.fair)});
  }
  return cut_short(std::move(rows));
}

std::string totals(const plan::Plan& plan) {
  if (plan.moves.empty()) {
    return plan.limits.empty()
               ? fmt::format("Nothing to move: every shard is within {:g}% of its share.\n",
                             100 * plan.tolerance)
               : "Nothing to move.\n";
  }
  std::string text = plan_size(plan.moves.size(), plan.bytes);
  if (plan.minimum_bytes > 0) {
    text +=
        fmt::format(", {:.1f}% of the data and {:.1f}% over the minimum of {}",
                    100 * plan.bytes / plan.total_bytes,
                    100 * (plan.bytes / plan.minimum_bytes - 1), format_bytes(plan.minimum_bytes));
  }
  text += fmt::format(". Estimated duration: {}.\n", format_duration(plan.duration));
  if (plan.reshard()) text += "More than a third of the data moves: this is a reshard.\n";
  return text;
}

}  // namespace

std::string plan_size(std::size_t moves, double bytes) {
  return fmt::format("{} move{} of {}", moves, moves == 1 ? "" : "s", format_bytes(bytes));
}

std::string plan_text(const plan::Plan& plan) {
  std::string text = plan.moves.empty() ? "" : moves_table(plan) + "\n";
  for (const Measure measure : {Measure::bytes, Measure::writes, Measure::reads}) {
    const bool seen = std::ranges::any_of(
        plan.balance, [measure](const auto& shard) { return amount(shard.before, measure) > 0; });
    if (measure == Measure::bytes || plan.by == measure || (plan.by == Measure::all && seen)) {
      text += balance_table(plan, measure) + "\n";
    }
  }
  text += totals(plan);
  for (std::size_t index = 0; index < std::min(plan.limits.size(), most_rows); ++index) {
    text += plan.limits[index].text + "\n";
  }
  for (const std::string& note : plan.notes) text += note + "\n";
  return text;
}

}  // namespace ballast::cli
