add_component(emit -O1 tt_minimizer tt_support)
embed_files(tt_emit repro_templates ${PROJECT_SOURCE_DIR}/repro_templates *.in)
