-- Arithmetic, calls and array reads: nearly all of its time is the interpreter's loop, the worst case for a hook.
local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function count_primes(limit)
  local composite, count = {}, 0
  for n = 1, limit do composite[n] = false end
  for n = 2, limit do
    if not composite[n] then
      count = count + 1
      for multiple = n * n, limit, n do composite[multiple] = true end
    end
  end
  return count
end

local function orbit(steps)
  local body = {x = 1.0, y = 0.0, dx = 0.0, dy = 1.0}
  for _ = 1, steps do
    body.dx, body.dy = body.dx - body.x / 1000, body.dy - body.y / 1000
    body.x, body.y = body.x + body.dx / 1000, body.y + body.dy / 1000
  end
  return string.format("%.3f", body.x)
end

local primes = 0
for _ = 1, 60 do primes = primes + count_primes(100000) end
print(fibonacci(33), primes, orbit(4000000))
