#include "cli/catalog_access.h"

#include <cstdlib>

#include "catalog/catalog.h"
#include "control/config.h"

namespace ballast::cli {
namespace {

std::optional<std::string> given(const Arguments& arguments, const std::string& option,
                                 const char* variable) {
  if (arguments.has(option)) return arguments.value(option);
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): never set.
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace

std::string config_path(const Arguments& arguments) {
  return given(arguments, "--config", "BALLAST_CONFIG").value_or("ballast.toml");
}

std::string catalog_url(const Arguments& arguments) {
  // What the command line says beats the environment.
  if (arguments.has("--catalog") || !arguments.has("--config")) {
    if (const auto url = given(arguments, "--catalog", "BALLAST_CATALOG")) return *url;
  }
  return control::read_catalog_url(config_path(arguments));
}

pg::Connection open_catalog(const Arguments& arguments) {
  return catalog::open(catalog_url(arguments));
}

}  // namespace ballast::cli
