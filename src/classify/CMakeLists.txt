add_component(classify tt_support re2::re2 nlohmann_json::nlohmann_json)
embed_files(tt_classify classifier_rules ${CMAKE_CURRENT_SOURCE_DIR} *.json)
