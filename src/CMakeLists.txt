add_subdirectory(support)
add_subdirectory(classify)
add_subdirectory(sandbox)
