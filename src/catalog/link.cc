#include "catalog/link.h"

#include "catalog/catalog.h"
#include "core/error.h"
#include "os/interrupt.h"

namespace ballast::catalog {

pg::Connection& Link::session() {
  if (!session_ || !session_->is_open()) session_ = open(url_);
  return *session_;
}

void Link::visit(const std::function<void(pg::Connection&)>& work, Seconds patience) {
  for (const auto give_up = after(patience);; os::sleep_for(Seconds(0.1))) {
    // It may have been lost long ago, which says nothing of the catalog now.
    const bool kept = session_.has_value();
    try {
      work(session());
      return;
    } catch (const Error& error) {
      session_.reset();
      if (error.kind() != ErrorKind::connection_lost || (!kept && Clock::now() >= give_up)) throw;
    }
  }
}

}  // namespace ballast::catalog
