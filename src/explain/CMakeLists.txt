add_component(explain tt_triage)
