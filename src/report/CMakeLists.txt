add_component(report tt_classify tt_support nlohmann_json::nlohmann_json)
