add_component(lab -O0 tt_agent tt_capture tt_emit tt_sandbox)
