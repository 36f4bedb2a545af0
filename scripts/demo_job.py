"""The program of `make demo`: it parses Python's own library, and indexes the names in it."""

import ast
import sqlite3
import sysconfig
from pathlib import Path

FILES = 100


def parse(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


def add_uses(index: sqlite3.Connection, file: Path, tree: ast.Module) -> None:
    lines = file.read_text(encoding="utf-8").split("\n")
    uses = [(node.id, str(file), node.lineno, "\n".join(lines[max(node.lineno - 4, 0):node.lineno + 3]))
            for node in ast.walk(tree) if isinstance(node, ast.Name)]
    index.executemany("INSERT INTO uses VALUES (?, ?, ?, ?)", uses)


def main() -> None:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:FILES]
    trees = [parse(file) for file in files]
    index = sqlite3.connect(":memory:")
    index.execute("CREATE TABLE uses (name, file, line, context)")
    for file, tree in zip(files, trees):
        add_uses(index, file, tree)
    counts = index.execute("SELECT name, count(*) FROM uses GROUP BY name ORDER BY 2 DESC").fetchall()
    total, commonest = sum(count for _, count in counts), ", ".join(name for name, _ in counts[:3])
    print(f"Indexed {total:,} names in {len(files)} files. The commonest: {commonest}.")


if __name__ == "__main__":
    main()
