#include "catalog/link.h"

#include "catalog/catalog.h"
#include "core/error.h"
#include "os/interrupt.h"

namespace ballast::catalog {

pg::Connection& Link::session() {
  if (!session_ || !session_->is_open()) session_ = open(url_);
  return *session_;
}

// The session may have sat for hours, and a host that has vanished gives no answer at all.
void Link::drop_session_if_silent() {
  if (!session_) return;
  try {
    session_->set_deadline(after(Seconds(2)));
    session_->execute("SELECT");
    session_->set_deadline(std::nullopt);
  } catch (const Error&) {
    session_.reset();
  }
}

void Link::visit(const std::function<void(pg::Connection&)>& work, Seconds patience) {
  for (const auto give_up = after(patience);; os::sleep_for(Seconds(0.1))) {
    drop_session_if_silent();
    try {
      work(session());
      return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::connection_lost || Clock::now() >= give_up) throw;
    }
  }
}

}  // namespace ballast::catalog
