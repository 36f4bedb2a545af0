"""Programs whose answers are known, because the fault was planted or the program is bounded by design.

An answer is a word that the title of a finding must have, or None for a healthy program. Each command is
a shell script, run in a folder of its own for about 15 s.
"""

from typing import NamedTuple, Optional

SECONDS = 15
REQUESTS = SECONDS * 100


class Case(NamedTuple):
    name: str
    answer: Optional[str]
    script: str
    is_busy: bool = False


def habit(name, answer=None, is_busy=False):
    return Case(name, answer, f'exec "$HABITS" {name} {SECONDS}', is_busy)


def python(start, request):
    return f"""exec /usr/bin/python3 -c '
import collections, functools, json, time
{start}
for k in range({REQUESTS}):
    {request}
    time.sleep(0.01)'"""


def perl(request):
    return f"exec perl -e 'for $k (1..{REQUESTS}) {{ {request}; select undef, undef, undef, 0.01 }}'"


def node(request):
    return (f"exec node -e 'const kept = []; let k = 0; const timer = setInterval(() => {{ {request}; "
            f"if (++k == {REQUESTS}) clearInterval(timer) }}, 10)'")


def paced(line):
    """A client that prints the line a hundred times a second, with $k counting."""
    return perl(f"$| = 1; print qq({line}\\n)").removeprefix("exec ")


def lua(request):
    return paced("$k") + f""" | lua5.4 -e 'kept = {{}} for k in io.lines() do {request} end'"""


def sqlite(statement):
    return f"(echo 'CREATE TABLE t (k INTEGER PRIMARY KEY, v);'; {paced(statement)}) | sqlite3 :memory:"


def redis(*settings):
    return f"""
redis-server --port 0 --unixsocket socket --save '' {' '.join(settings)} > log &
until redis-cli -s socket ping > /dev/null 2>&1; do sleep 0.1; done
{paced('SETRANGE key$k 30000 x')} | redis-cli -s socket > /dev/null
redis-cli -s socket shutdown nosave; wait"""


def postgres(client):
    """It refuses to run as root."""
    return f"""
PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH
export PGHOST=$PWD PGDATABASE=postgres PGUSER=tester
as_user=
if [ "$(id -u)" = 0 ]; then
    chown nobody .
    as_user='setpriv --reuid nobody --regid nogroup --clear-groups'
fi
LD_PRELOAD= $as_user initdb --no-sync -U tester data > log
$as_user postgres -D data -k "$PWD" -h '' -F 2> log &
until pg_isready -q; do sleep 0.1; done
{client}
kill -INT $!; wait"""


PREPARE = "PREPARE s$k AS SELECT * FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid LIMIT $k;"
HTTP_SERVER = """
import http.client, http.server, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(json.dumps(list(range(500))).encode())
    def log_message(self, *_): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()"""
HTTP_REQUEST = ('client = http.client.HTTPConnection(*server.server_address); client.request("GET", "/"); '
                'body = client.getresponse().read(); client.close()')

CASES = [
    habit("steady", "lose"),
    habit("in_steps", "lose"),
    habit("doubling", "doubling"),
    habit("late", "lose"),
    habit("freed_at_shutdown", "keep"),
    habit("after_warm_up", "lose"),
    habit("beside_a_model", "new_array"),
    habit("own_mappings", "own_mappings"),
    habit("segments", "segments"),
    habit("threads", "thread stacks"),
    habit("mapped_files", "mapped_files"),
    habit("until_traffic_stops", "lose"),
    habit("one_worker", "lose"),
    habit("flat_out", "lose", is_busy=True),
    Case("leaky_server", "read_body",
         f'LD_PRELOAD= cc -g -O2 "$ROOT/examples/leaky_server.c"; exec ./a.out {SECONDS}'),
    Case("python_bytes", "keeps growing", python("seen = {}", "seen[k] = bytes(30000) + b\"x\"")),
    Case("python_objects", "<string>:5", python("seen = {}", "seen[k] = [str(k * i) for i in range(300)]")),
    Case("python_server_log", "keeps growing",
         python(HTTP_SERVER + "\nlog = []", HTTP_REQUEST + "; log.append(body * 10)")),
    Case("perl_cycles", "keeps growing", perl('my $node = {text => "x" x 30000}; $node->{self} = $node')),
    Case("lua_table", "keeps growing", lua('kept[k] = string.rep("x", 30000) .. k')),
    Case("node_buffers", "keeps growing", node("kept.push(Buffer.alloc(40000, 1))")),
    Case("sqlite_table", "keeps growing", sqlite("INSERT INTO t VALUES ($k, randomblob(30000));")),
    Case("redis_no_limit", "keeps growing", redis()),
    Case("postgres_prepared", "keeps growing", postgres(paced(PREPARE) + " | psql -q")),

    habit("bounded_queue"),
    habit("slow_bounded_queue"),
    habit("cache_of_known_keys"),
    habit("warm_up"),
    habit("two_loads"),
    habit("saw"),
    habit("spikes"),
    habit("fixed_segment"),
    habit("load_then_idle"),
    habit("healthy_workers"),
    habit("batch_that_frees", is_busy=True),
    habit("batch_that_keeps", is_busy=True),
    Case("python_lru", None,
         python("get = functools.lru_cache(500)(lambda k: bytes(30000) + b\"x\")", "get(k)")),
    Case("python_server", None, python(HTTP_SERVER, HTTP_REQUEST)),
    Case("perl_ring", None, perl('$ring[$k % 400] = "x" x 30000')),
    Case("lua_garbage", None, lua('kept[k % 300] = string.rep("x", 30000) .. k')),
    Case("node_ring", None, node("kept[k % 200] = JSON.stringify(Array(500).fill({k}))")),
    Case("sqlite_upserts", None, sqlite("REPLACE INTO t VALUES ($k % 400, randomblob(30000));")),
    Case("redis_with_limit", None, redis("--maxmemory 16mb --maxmemory-policy allkeys-lru")),
    Case("postgres_pgbench", None,
         postgres(f"pgbench -q -i -s 3 2> log; pgbench -R 200 -c 3 -T {SECONDS} > log 2>&1")),
    Case("python_job", None, """exec /usr/bin/python3 -c '
import json
rows = [json.loads(json.dumps({"id": i, "tags": [str(j) for j in range(8)]}))
        for i in range(400000)]'""", True),
    Case("perl_job", None, """exec perl -e '$count{$_ * 7919 % 1000003}{$_ % 3} .= "x" for 1..2500000'""",
         True),
    Case("sqlite_job", None, """exec sqlite3 :memory: 'CREATE TABLE t (v); CREATE INDEX i ON t (v);
WITH RECURSIVE n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n LIMIT 1500000)
INSERT INTO t SELECT hex(randomblob(20)) FROM n'""", True),
    Case("sort_job", None, "seq 6000000 | sort -r -S 1G > /dev/null", True),
    Case("compiler_job", None, 'exec c++ -O2 -c "$ROOT/bench/workloads/unit.cc"', True),
]
