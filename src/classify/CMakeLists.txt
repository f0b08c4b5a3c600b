add_component(classify -O2 tt_support)
embed_files(tt_classify classifier_rules ${CMAKE_CURRENT_SOURCE_DIR} *.json)
