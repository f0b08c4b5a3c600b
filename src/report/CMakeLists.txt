add_component(report -O0 tt_classify tt_emit tt_support)
