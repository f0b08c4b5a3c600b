add_component(emit tt_minimizer tt_support re2::re2)
embed_files(tt_emit repro_templates ${PROJECT_SOURCE_DIR}/repro_templates *.in)
