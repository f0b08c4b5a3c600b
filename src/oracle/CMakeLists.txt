add_component(oracle tt_agent tt_capture tt_emit tt_sandbox nlohmann_json::nlohmann_json)
