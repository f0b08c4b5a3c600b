add_component(symptom -Og tt_lab)
