ballast_layer(core USES fmt::fmt nlohmann_json::nlohmann_json)
