add_component(oracle -Og tt_symptom)
