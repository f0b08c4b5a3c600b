add_component(capture tt_classify tt_minimizer tt_support re2::re2 nlohmann_json::nlohmann_json)
