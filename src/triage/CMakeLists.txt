add_component(triage -O0 tt_native tt_oracle tt_report)
