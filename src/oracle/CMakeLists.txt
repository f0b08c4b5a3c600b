add_component(oracle -O0 tt_symptom)
