#include "pg/keywords.h"

#include <libpq-fe.h>

#include <vector>

namespace ballast::pg {

PGconn* connect_with(const std::map<std::string, std::string>& options) {
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const auto& [keyword, value] : options) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
  return PQconnectdbParams(keywords.data(), values.data(), 0);
}

}  // namespace ballast::pg
