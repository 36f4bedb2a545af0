"""Each module here is a suite: its docstring is its title, and `run(bench: Bench) -> None` measures it."""
