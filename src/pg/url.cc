#include "pg/url.h"

#include <libpq-fe.h>

#include <memory>

#include "core/error.h"
#include "core/text.h"

namespace ballast::pg {

std::map<std::string, std::string> parse_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!options) {
    throw Error(ErrorKind::invalid, "invalid connection string",
                "It is not shown, since it may hold a password.",
                R"(Write "host=db1 port=5432 dbname=app user=ballast", )"
                R"("postgresql://ballast@db1/app" or "service=NAME".)");
  }
  std::map<std::string, std::string> keywords;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) keywords[option->keyword] = option->val;
  }
  return keywords;
}

std::string redact(const std::string& url) {
  std::vector<std::string> pairs;
  for (const auto& [keyword, value] : parse_url(url)) {
    if (keyword.ends_with("password") || keyword.ends_with("secret")) continue;
    const bool plain = !value.empty() && value.find_first_of(" \t\n'\\") == std::string::npos;
    const std::string escaped = replace_all(replace_all(value, "\\", "\\\\"), "'", "\\'");
    pairs.push_back(keyword + "=" + (plain ? value : "'" + escaped + "'"));
  }
  return join(pairs, " ");
}

}  // namespace ballast::pg
