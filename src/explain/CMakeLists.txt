add_component(explain -O0 tt_triage)
