-- A delivery, whose record the same transaction has just added to the stream. It needs groups.lua.

local function add_exactly(total, count)
    if total + count >= EXACT then
        refuse('a total would reach 2^53, beyond which the server cannot count')
    end
    return total + count
end

-- The new totals by name, without writing them.
local function add_named(packed, most_names)
    local key, totals, at, room = prefix .. 'named', {}, 1, nil
    while at <= #packed do
        local sum, count, name
        sum, count, name, at = struct.unpack('<dds', packed, at)
        local total = totals[name] or redis.call('HGET', key, name)
        if not total then
            room = (room or most_names - redis.call('HLEN', key)) - 1
            total = room >= 0 and struct.pack('<dd', 0, 0)
        elseif #total ~= 16 then
            damaged('a sum cannot be read')
        end
        if total then
            local old_sum, old_count = struct.unpack('<dd', total)
            totals[name] = struct.pack('<dd', old_sum + sum, add_exactly(old_count, count))
        end
    end
    return totals
end

-- In the order of hr_group_sums.
local function add_sums(start, counts, reward_sum)
    for i, count in ipairs(counts) do
        run[start + i - 1] = add_exactly(run[start + i - 1], count)
    end
    run[start + #counts] = run[start + #counts] + reward_sum
end

local function entry_id(number)
    return string.format('0-%d', number)
end

-- The number of the caller's entry. Removes those before it whose own delivery was refused.
local function newest_entry()
    local number = run[LAST_ENTRY] + 1
    if not redis.call('XRANGE', records_key, entry_id(number + 1), '+', 'COUNT', '1')[1] then
        return number
    end
    local newest = redis.call('XREVRANGE', records_key, '+', '-', 'COUNT', '1')[1][1]
    newest = tonumber(string.match(newest, '^0%-(%d+)$')) or damaged('its stream has a stray entry')
    for orphan = number, newest - 1 do
        redis.call('XDEL', records_key, entry_id(orphan))
    end
    return newest
end

-- A second delivery finds no claim.
function calls.deliver()
    local id, stage, version, episodes, failed, successes, judged, cut, samples, reward_sum,
          most_names, size = numbers(12)
    local name, scored = padded(id), episodes - failed
    if id < 0 or id >= run[NEXT_ID] then
        refuse('cannot store group %.0f: the store never granted that id', id)
    end
    local counts = {1, stage == WAITING and 1 or 0, scored, successes, judged, cut, samples}
    run[PRODUCED] = add_exactly(run[PRODUCED], episodes)
    add_sums(DELIVERED, counts, reward_sum)
    local named = add_named(ARGV[4], most_names)
    run[LAST_ENTRY] = newest_entry()
    if redis.call('ZREM', claims_key, name) == 0 then
        redis.call('XDEL', records_key, entry_id(run[LAST_ENTRY]))
        return
    end
    local group = {name = name, stage = stage, step = 0, scored = scored, failed = failed,
                   samples = samples, version = version, size = size, header = ARGV[3],
                   entry = entry_id(run[LAST_ENTRY])}
    local index_key, member, score = index_of(group)
    tally(group, 1)
    redis.call('HSET', groups_key, name, pack_group(group))
    redis.call('ZADD', index_key, score, member)
    redis.call('ZADD', stored_key, '0', name)
    for sum_name, total in pairs(named) do
        redis.call('HSET', prefix .. 'named', sum_name, total)
    end
    if stage == WAITING then
        end_streak()
    else
        add_sums(STREAK, counts, reward_sum)
    end
    if scored > 0 then
        run[LOWEST_MEAN] = math.min(run[LOWEST_MEAN], reward_sum / scored)
        run[HIGHEST_MEAN] = math.max(run[HIGHEST_MEAN], reward_sum / scored)
    end
    run[LEDGER + FAILED] = run[LEDGER + FAILED] + failed
    run[BYTES] = run[BYTES] + size + GROUP_OVERHEAD
    save()
end
