-- Reading and moving many groups, with as few commands as can be. It needs groups.lua.

local MOST_WORDS = 1000 -- Lua's stack is small

local function call_with(command, key, words, first)
    return redis.call(command, key, unpack(words, first, math.min(first + MOST_WORDS - 1, #words)))
end

local function call_for_all(command, key, words)
    for first = 1, #words, MOST_WORDS do
        call_with(command, key, words, first)
    end
end

local function unpack_group(name, packed)
    if not packed then
        damaged('an index names a group that is not there')
    end
    local ok, stage, step, scored, failed, samples, version, size, entry, rest =
        pcall(struct.unpack, GROUP_LAYOUT, packed)
    if not ok or stage % 1 ~= 0 or stage < WAITING or stage > IN_HAND then
        damaged('a group has an unknown fate')
    end
    return {name = name, stage = stage, step = step, scored = scored, failed = failed,
            samples = samples, version = version, size = size, entry = entry,
            header = string.sub(packed, rest)}
end

-- `members` are those of any index.
local function get_groups(members)
    local names, groups = {}, {}
    for i, member in ipairs(members) do
        names[i] = string.sub(member, -16)
    end
    for first = 1, #names, MOST_WORDS do
        for i, packed in ipairs(call_with('HMGET', groups_key, names, first)) do
            groups[first + i - 1] = unpack_group(names[first + i - 1], packed)
        end
    end
    return groups
end

local function unlist(groups)
    local members = {[ready_key] = {}, [steps_key] = {}, [settled_key] = {}}
    for _, group in ipairs(groups) do
        local key, member = index_of(group)
        table.insert(members[key], member)
    end
    for key, words in pairs(members) do
        call_for_all('ZREM', key, words)
    end
end

-- Within a step, a group keeps its place in the index.
local function move(groups, stage, step)
    local relisted, fields, places, index_key = {}, {}, {}, nil
    for _, group in ipairs(groups) do
        relisted[#relisted + 1] = (step == 0 or step ~= group.step) and group or nil
    end
    unlist(relisted)
    for i, group in ipairs(groups) do
        tally(group, -1)
        group.stage, group.step = stage, step
        tally(group, 1)
        fields[2 * i - 1], fields[2 * i] = group.name, pack_group(group)
    end
    for i, group in ipairs(relisted) do
        index_key, places[2 * i], places[2 * i - 1] = index_of(group)
    end
    call_for_all('HSET', groups_key, fields)
    call_for_all('ZADD', index_key, places)
end

local function groups_in_hand()
    local step, taken = run[STEP] + 1, {}
    for _, group in ipairs(get_groups(redis.call('ZRANGEBYLEX', steps_key, '[' .. padded(step),
                                                 '(' .. padded(step + 1)))) do
        taken[#taken + 1] = group.stage == IN_HAND and group or nil
    end
    return taken
end

-- What group.c reads.
local function show(groups)
    local shown = {}
    for i, group in ipairs(groups) do
        shown[i] = {group.stage, group.step, group.header, group.entry, group.size,
                    tonumber(group.name)}
    end
    return shown
end
