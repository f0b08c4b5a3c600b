add_component(batch -Og tt_triage)
