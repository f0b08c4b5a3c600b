add_component(lab -Og tt_agent tt_capture tt_emit tt_sandbox)
