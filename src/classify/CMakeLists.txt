add_component(classify tt_support re2::re2 nlohmann_json::nlohmann_json)
