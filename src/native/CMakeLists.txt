add_component(native -O0 tt_emit tt_support)
