#include "move/meter.h"

namespace ballast::move {

void Meter::observe(Clock::time_point now, catalog::Progress& progress) {
  constexpr Seconds window(20);
  const Sample latest{now, static_cast<double>(progress.rows_copied),
                      static_cast<double>(progress.bytes_copied), progress.fraction};
  // A new stage starts its fraction over, and a failover can take copied rows back.
  if (!samples_.empty() &&
      (latest.fraction < samples_.back().fraction || latest.rows < samples_.back().rows)) {
    samples_.clear();
  }
  samples_.push_back(latest);
  while (now - samples_.front().time > window) samples_.pop_front();

  const Sample& oldest = samples_.front();
  const double seconds = Seconds(now - oldest.time).count();
  progress.rows_per_s = seconds > 0 ? (latest.rows - oldest.rows) / seconds : 0;
  progress.bytes_per_s = seconds > 0 ? (latest.bytes - oldest.bytes) / seconds : 0;
  progress.eta_s.reset();
  if (latest.fraction > oldest.fraction && latest.fraction < 1) {
    progress.eta_s = seconds * (1 - latest.fraction) / (latest.fraction - oldest.fraction);
  }
}

}  // namespace ballast::move
