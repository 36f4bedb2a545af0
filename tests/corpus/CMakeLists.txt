gh_add_program(corpus_habits habits.c)
target_compile_options(corpus_habits PRIVATE -g -O1 -fno-inline -fno-optimize-sibling-calls)
