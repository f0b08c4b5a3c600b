add_component(minimizer)
