add_component(report -Og tt_classify tt_emit tt_support)

# These read whole logs.
set_source_files_properties(redact.cpp secret_marks.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
