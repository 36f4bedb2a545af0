-- Five kinds of work that take about equally long. It prints a checksum of each. An argument scales the work.
local scale = tonumber(arg[1]) or 1
local seed = 1
local function random(n)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 256 % n + 1
end

local function tables()
  local by_key, list, sum = {}, {}, 0
  for i = 1, 40000 do
    local key = random(100000) * 7
    by_key[key] = (by_key[key] or 0) + i
    list[#list + 1] = key
  end
  table.sort(list)
  for _, key in ipairs(list) do sum = sum + by_key[key] end
  for key, value in pairs(by_key) do sum = sum ~ (key + value) end
  return sum
end

local function strings()
  local words, counts, distinct = {}, {}, 0
  for i = 1, 30000 do words[i] = string.format("%s%x", string.char(96 + random(26)):rep(random(4)), random(999)) end
  local text = table.concat(words, " ")
  for word in text:gmatch("%w+") do
    if not counts[word] then distinct = distinct + 1 end
    counts[word] = (counts[word] or 0) + 1
  end
  return distinct + #text:gsub("(%a+)(%d+)", function(letters, digits) return digits .. letters:upper() end)
end

local function closures()
  local function adder(step) return function(value) return value + step end end
  local function compose(f, g) return function(value) return g(f(value)) end end
  local sum = 0
  local numbers = coroutine.wrap(function() for i = 1, math.huge do coroutine.yield(i) end end)
  for i = 1, 50000 do sum = compose(adder(i), adder(numbers()))(sum) % 1000003 end
  return sum
end

local Body = {}
Body.__index = Body
function Body:move(time)
  self.x, self.y = self.x + self.dx * time, self.y + self.dy * time
  if self.x < 0 or self.x > 100 then self.dx = -self.dx end
  if self.y < 0 or self.y > 100 then self.dy = -self.dy end
end

local function objects()
  local bodies, sum = {}, 0
  for i = 1, 2000 do
    bodies[i] = setmetatable({x = random(100), y = random(100), dx = random(9) / 4, dy = random(9) / 4}, Body)
  end
  for _ = 1, 150 do
    for i = 1, #bodies do bodies[i]:move(0.5) end
  end
  for _, body in ipairs(bodies) do sum = sum + body.x + body.y end
  return math.floor(sum)
end

local function tree(depth) return depth == 0 and {} or {tree(depth - 1), tree(depth - 1)} end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
local kept = tree(14)

local function garbage()
  local sum = 0
  for _ = 1, 40 do sum = sum + size(tree(10)) end
  return sum + size(kept)
end

for _, part in ipairs{tables, strings, closures, objects, garbage} do
  local sum = 0
  for _ = 1, math.ceil(4 * scale) do sum = sum + part() end
  print(sum)
end
