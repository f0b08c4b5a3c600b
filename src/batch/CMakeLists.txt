add_component(batch -O0 tt_triage)
