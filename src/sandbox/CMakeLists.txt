add_component(sandbox -Og tt_support Boost::filesystem Threads::Threads)
