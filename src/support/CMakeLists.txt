add_component(support -O1 icu)
