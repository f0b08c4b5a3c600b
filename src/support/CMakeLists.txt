add_component(support)
