add_component(triage -Og tt_logs tt_native tt_oracle tt_report)
