add_component(support -O1)
