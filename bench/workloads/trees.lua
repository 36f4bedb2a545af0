-- Keeps one large tree while it builds and drops small ones, strings and closures.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function count(node)
  return node[1] and 1 + count(node[1]) + count(node[2]) or 1
end

local kept, total = tree(17), 0
for round = 1, 300 do
  local names = {}
  for i = 1, 500 do
    local name = "item " .. round .. "/" .. i
    names[#names + 1] = function() return name end
  end
  total = total + count(tree(10)) + #names[round]()
end
print(total + count(kept))
