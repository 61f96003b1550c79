add_dependencies(${target} man_page)
