-- Groups, and the indexes and counters that follow their stages.

-- A stage is an hr_fate, or the last of these while a group waits in the learner's hands.
local WAITING, TRAINED, STALE, FAILED, IN_HAND = 0, 1, 2, 4, 5
local NO_VERSION = 2 ^ 31 - 1
local GROUP_OVERHEAD = 512 -- bytes in the indexes and the stream, beside the record
local GROUP_LAYOUT = '<ddddddds'

local groups_key, records_key, stored_key = prefix .. 'groups', prefix .. 'records',
                                            prefix .. 'stored'
local ready_key, steps_key, settled_key = prefix .. 'ready', prefix .. 'steps', prefix .. 'settled'

-- `step` took or retired the group, and is 0 where no rollback applies. `header` is opaque.
local function find_group(name)
    local packed = redis.call('HGET', groups_key, name)
    if not packed then
        return nil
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

local function get_group(name)
    return find_group(name) or damaged('an index names a group that is not there')
end

local function get_groups(names)
    for i, name in ipairs(names) do
        names[i] = get_group(string.sub(name, -16))
    end
    return names
end

-- A stored group is in exactly one of three indexes.
local function index_of(group)
    if group.stage == WAITING then
        return ready_key, group.name, group.version
    elseif group.step > 0 then
        return steps_key, padded(group.step) .. group.name, '0'
    end
    return settled_key, group.name, group.version == NO_VERSION and '-inf' or group.version
end

local function tally(group, sign)
    local account = LEDGER + (group.stage == IN_HAND and WAITING or group.stage)
    run[account] = run[account] + sign * group.scored
    if group.stage == WAITING then
        run[READY] = run[READY] + sign
        run[READY_SAMPLES] = run[READY_SAMPLES] + sign * group.samples
    elseif group.stage == IN_HAND then
        run[TAKEN] = run[TAKEN] + sign
    end
end

local function write_group(group)
    tally(group, 1)
    redis.call('HSET', groups_key, group.name,
               struct.pack(GROUP_LAYOUT, group.stage, group.step, group.scored, group.failed,
                           group.samples, group.version, group.size, group.entry) .. group.header)
end

local function list_group(group)
    local key, member, score = index_of(group)
    redis.call('ZADD', key, score, member)
end

local function unlist_group(group)
    local key, member = index_of(group)
    redis.call('ZREM', key, member)
end

-- Within a step, a group keeps its place in the index.
local function move(group, stage, step)
    local relist = step == 0 or step ~= group.step
    if relist then
        unlist_group(group)
    end
    tally(group, -1)
    group.stage, group.step = stage, step
    write_group(group)
    if relist then
        list_group(group)
    end
end

local function groups_of_step(step)
    return get_groups(redis.call('ZRANGEBYLEX', steps_key, '[' .. padded(step),
                                 '(' .. padded(step + 1)))
end

-- What group.c reads. A record that is gone is 0.
local function show(group)
    local entry = redis.call('XRANGE', records_key, group.entry, group.entry)[1]
    return {group.stage, group.step, group.header, entry and entry[2][4] or 0, tonumber(group.name)}
end
