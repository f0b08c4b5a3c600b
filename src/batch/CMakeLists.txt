add_component(batch tt_triage)
