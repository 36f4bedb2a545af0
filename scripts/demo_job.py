"""The program of `make demo`: it indexes Python's own library, and keeps a little of much that it reads."""

import ast
import sqlite3
import sysconfig
from collections import Counter
from pathlib import Path

FILES = 100


def main() -> None:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:FILES]
    trees = {file.name: ast.parse(file.read_bytes()) for file in files}
    names = [(node.id, file, node.lineno)
             for file, tree in trees.items() for node in ast.walk(tree) if isinstance(node, ast.Name)]
    trees.clear()

    index = sqlite3.connect(":memory:")
    index.execute("CREATE TABLE uses (name, file, line)")
    index.executemany("INSERT INTO uses VALUES (?, ?, ?)", names)
    index.execute("CREATE INDEX by_name ON uses (name)")
    commonest = ", ".join(name for name, _ in Counter(name for name, _, _ in names).most_common(3))
    print(f"Indexed {len(names):,} names in {len(files)} files. The commonest: {commonest}.")


if __name__ == "__main__":
    main()
