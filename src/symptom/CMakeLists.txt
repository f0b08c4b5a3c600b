add_component(symptom -O0 tt_lab)
