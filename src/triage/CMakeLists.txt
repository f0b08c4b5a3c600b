add_component(triage tt_native tt_oracle tt_report nlohmann_json::nlohmann_json)
