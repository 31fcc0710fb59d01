-- The first of the files that make up one library of functions. A call is not rolled back, so it
-- makes all its checks before its first write. docs/fleet/redis.md lists the keys.
-- While a server loads the library, it has no globals but `redis`.

local FORMAT = '1'
local EXACT = 2 ^ 53 -- Lua counts in doubles
local MOST_GAPS = 4096

-- Of the present call. The second line is what the handle sends with each; see call.c.
local ARGV, run, saved
local own_epoch, seen_revision, is_new_link, call_number, memory_s, numbers_at

-- Of its run.
local run_key, prefix, line_key, asked_key, claims_key, workers_key, heard_key
local groups_key, records_key, stored_key, ready_key, steps_key, settled_key

-- The run's counters, by these places. read.c has the same list.
local REVISION, EPOCH, SHUT_EPOCH, STEP, STATE, NEXT_ID, PRODUCED = 1, 2, 3, 4, 5, 6, 7
local LOWEST_MEAN, HIGHEST_MEAN, BUSY_S, WALL_S, TRIMMED, TRIMMED_STEP = 8, 9, 10, 11, 12, 13
local BYTES, PUBLISHED_STEP, READY, READY_SAMPLES, TAKEN = 14, 15, 16, 17, 18
local LEDGER, DELIVERED, STREAK = 19, 24, 32 -- five fates, and eight sums twice
local LAST_ENTRY, COUNTERS = 40, 40
local DOUBLES = {'<d'} -- formats, by their count
for count = 2, COUNTERS do
    DOUBLES[count] = DOUBLES[count - 1] .. 'd'
end
local LAYOUT = DOUBLES[COUNTERS]

local function refuse(text, ...)
    error({err = 'HEADRACE ' .. string.format(text, ...) .. '|'})
end

local function damaged(what)
    refuse('the run is damaged: %s; restore the server from a copy, or start anew with --fresh',
           what)
end

local function numbers(count)
    return struct.unpack(DOUBLES[count], ARGV[1], numbers_at)
end

local function now_us()
    local time = redis.call('TIME')
    return time[1] * 1e6 + time[2]
end

-- Sorts as the number does.
local function padded(number)
    return string.format('%016d', math.min(number, EXACT))
end

-- Some servers write a large Lua number with an exponent, which commands take for no integer.
local function whole(number)
    return string.format('%d', number)
end

-- A connection's first change makes the revision jump to the clock, and the gap is kept. So a
-- revision that a restart lost lies in a gap, however far other handles have moved on since.
local function was_lost(revision)
    if revision > run[REVISION] then
        return true
    end
    local gap = is_new_link == 1 and revision > 0 and
        redis.call('ZRANGEBYSCORE', prefix .. 'gaps', revision + 1, '+inf', 'LIMIT', '0', '1')[1]
    return gap and tonumber(gap) < revision
end

local function load_run()
    local format, counters = unpack(redis.call('HMGET', run_key, 'format', 'counters'))
    if not format then
        refuse('the server no longer has the run: it was deleted, evicted or lost in a restart; ' ..
               'give the server `appendonly yes`, and start the roles again')
    elseif (tonumber(format) or 0) > tonumber(FORMAT) then
        refuse('the run has format %d, and this Headrace reads %s; use a newer Headrace', format,
               FORMAT)
    elseif format ~= FORMAT or not counters or #counters ~= 8 * COUNTERS then
        damaged('its counters cannot be read')
    end
    run = {struct.unpack(LAYOUT, counters)}
    if was_lost(seen_revision) then
        refuse('the server came back with an older state of the run; give it `appendonly yes` ' ..
               'and `appendfsync always`, and start the roles again')
    end
end

local function save()
    local revision = run[REVISION] + 1
    if is_new_link == 1 then
        revision = math.max(revision, now_us())
        redis.call('ZADD', prefix .. 'gaps', revision, whole(run[REVISION]))
        redis.call('ZREMRANGEBYRANK', prefix .. 'gaps', '0', whole(-MOST_GAPS - 1))
    end
    run[REVISION], saved = revision, 1
    redis.call('HSET', run_key, 'counters', struct.pack(LAYOUT, unpack(run, 1, COUNTERS)))
end

local function as_learner()
    if own_epoch ~= run[EPOCH] or own_epoch <= run[SHUT_EPOCH] then
        refuse('another learner has taken over (epoch %d; this one has %d)',
               math.max(run[EPOCH], run[SHUT_EPOCH] + 1), own_epoch)
    end
end

-- A call that must take effect once leaves its number and its result under the handle's name.
-- Returns that result if this call has run before.
local function recall()
    local last = redis.call('GET', prefix .. 'call:' .. ARGV[2])
    if not last then
        return nil
    end
    local number, first, second = struct.unpack('<ddd', last)
    if number > call_number then
        refuse('a call arrived after the next one') -- on a connection that nobody reads
    elseif number == call_number then
        return first, second
    end
end

local function save_once(first, second)
    redis.call('SET', prefix .. 'call:' .. ARGV[2],
               struct.pack('<ddd', call_number, first or 0, second or 0), 'EX', whole(memory_s))
    save()
end

local function end_streak()
    for i = STREAK, STREAK + 7 do
        run[i] = 0
    end
end

local function leave_line(worker)
    redis.call('ZREM', line_key, worker)
    redis.call('ZREM', asked_key, worker)
end

local function name_keys(key)
    run_key, prefix = key, string.sub(key, 1, -4)
    line_key, asked_key, claims_key = prefix .. 'line', prefix .. 'asked', prefix .. 'claims'
    workers_key, heard_key = prefix .. 'workers', prefix .. 'heard'
    groups_key, records_key = prefix .. 'groups', prefix .. 'records'
    stored_key, ready_key = prefix .. 'stored', prefix .. 'ready'
    steps_key, settled_key = prefix .. 'steps', prefix .. 'settled'
end

local calls = {}

-- scripts.c ends the library with one of these for each call.
local function offer(name, call, flag, needs_run)
    local function serve(keys, arguments)
        if keys[1] ~= run_key then
            name_keys(keys[1])
        end
        ARGV, run, saved = arguments, nil, 0
        own_epoch, seen_revision, is_new_link, call_number, memory_s, numbers_at =
            struct.unpack(DOUBLES[5], ARGV[1])
        if not needs_run then
            return {0, 0, call() or 0}
        end
        load_run()
        local result = call() or 0
        return {run[REVISION], saved, result}
    end
    redis.register_function({function_name = name, callback = serve, flags = {flag}})
end
