add_component(native -Og tt_emit tt_support)
