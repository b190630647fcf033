#pragma once

#include "core/settings.h"

namespace ballast::move::setting {

extern const Setting capture;
extern const Setting chunk_size;
extern const Setting claim_lease;
extern const Setting compare_budget;
extern const Setting dirty_budget;
extern const Setting double_read_window;
extern const Setting grace;
extern const Setting lanes;
extern const Setting pause_limit;
extern const Setting proof_order;
extern const Setting retry_limit;
extern const Setting round_time;
extern const Setting wait_limit;
extern const Setting wal_budget;
extern const Setting whole_scan_limit;

}  // namespace ballast::move::setting
