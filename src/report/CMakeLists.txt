add_component(report tt_classify tt_emit tt_support re2::re2 nlohmann_json::nlohmann_json)
