add_component(triage -Og tt_native tt_oracle tt_report)
