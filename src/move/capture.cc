#include "move/capture.h"

#include "move/names.h"
#include "move/publication.h"
#include "move/queue_capture.h"
#include "move/settings.h"
#include "move/slot_capture.h"

namespace ballast::move {

std::unique_ptr<Capture> resume_capture(Job& job, const std::vector<MovingTable>& tables,
                                        pg::Lsn applied) {
  std::unique_ptr<Capture> capture = resume_queue(job, tables);
  return capture ? std::move(capture) : resume_slot(job, tables, applied);
}

std::unique_ptr<Capture> start_capture(Job& job, const std::vector<MovingTable>& tables) {
  drop_capture(job);
  const bool logical = job.control(Side::source).execute("SHOW wal_level")[0].view(0) == "logical";
  return logical && job.settings().text(setting::capture) == "auto" ? start_slot(job, tables)
                                                                    : start_queue(job, tables);
}

void drop_capture(Job& job) {
  drop_slot_and_publication(job.control(Side::source), capture_name(job.fleet().id, job.move().id));
  drop_queue(job);
}

}  // namespace ballast::move
