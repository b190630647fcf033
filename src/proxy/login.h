#pragma once

#include "proxy/client.h"

namespace ballast::proxy {

// Takes a new connection through TLS, startup and authentication, up to its first ReadyForQuery.
// False if it only came to cancel a query.
Task<bool> log_in(Client& client);

}  // namespace ballast::proxy
