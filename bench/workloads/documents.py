"""Builds records, sends them through JSON, groups them and sorts them."""

import json
import zlib
from collections import defaultdict


def one_round(seed: int) -> int:
    records = [{"id": number, "name": f"user-{number * seed % 9973}", "score": number * 0.37,
                "tags": [f"tag{(number + tag) % 211}" for tag in range(number % 6)]}
               for number in range(18_000)]
    groups = defaultdict(list)
    for record in json.loads(json.dumps(records)):
        for tag in record["tags"]:
            groups[tag].append((record["name"].upper(), record["id"]))
    lines = [f"{tag}:{name}:{number}" for tag in sorted(groups) for name, number in sorted(groups[tag])]
    return zlib.crc32("\n".join(lines).encode())


print([one_round(seed) for seed in (3, 5)])
