#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "catalog/catalog.h"
#include "cli/catalog_access.h"
#include "cli/output.h"
#include "core/text.h"

namespace ballast::cli {
namespace {

int store(const Arguments& arguments, const std::optional<std::string>& value) {
  const Setting& setting = find_setting(replace_all(to_lower(arguments.text("NAME")), "-", "_"));
  if (value) setting.check(*value);
  pg::Connection catalog = open_catalog(arguments);
  const std::string before = catalog::load_fleet(catalog).settings.text(setting);
  const std::string now = value.value_or(setting.fallback);
  catalog::save_setting(catalog, setting.name, value);
  print_result(arguments, {{"name", setting.name}, {"value", now}, {"changed", now != before}},
               now == before
                   ? fmt::format("{} is already \"{}\".", setting.name, now)
                   : fmt::format(R"({} is now "{}"; it was "{}".)", setting.name, now, before));
  return 0;
}

int set_config(const Arguments& arguments) { return store(arguments, arguments.text("VALUE")); }
int unset_config(const Arguments& arguments) { return store(arguments, std::nullopt); }

int show_config(const Arguments& arguments) {
  const std::vector<const Setting*> shown =
      arguments.has("NAME") ? std::vector{&find_setting(arguments.text("NAME"))} : known_settings();
  pg::Connection catalog = open_catalog(arguments);
  const Settings settings = catalog::load_fleet(catalog).settings;
  std::vector<std::vector<std::string>> rows = {{"setting", "value", "default", "meaning"}};
  Json json = Json::object();
  for (const Setting* const setting : shown) {
    rows.push_back({setting->name, settings.text(*setting), setting->fallback, setting->help});
    json[setting->name] = {{"value", settings.text(*setting)},
                           {"default", setting->fallback},
                           {"help", setting->help}};
  }
  print_result(arguments, {{"settings", json}}, format_table(rows));
  return 0;
}

const Registration config_set_command({"config set",
                                       "Change one of the fleet's settings",
                                       "ballast config set routers api,jobs",
                                       {{"NAME", Option::Kind::required, "The setting"},
                                        {"VALUE", Option::Kind::required, "Its new value"}},
                                       set_config});

const Registration config_unset_command({"config unset",
                                         "Put a setting back to its default",
                                         "ballast config unset routers",
                                         {{"NAME", Option::Kind::required, "The setting"}},
                                         unset_config});

const Registration config_show_command({"config show",
                                        "List the settings, with their values and meanings",
                                        "ballast config show",
                                        {{"NAME", Option::Kind::optional, "Only this setting"}},
                                        show_config});

}  // namespace
}  // namespace ballast::cli
