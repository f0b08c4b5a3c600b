add_component(capture -O1 tt_classify tt_emit tt_support)
