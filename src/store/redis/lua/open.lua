-- Finding, making and naming a run.

local STOPPED = 2

-- A script that is denied a command would stop half-way, so a writer's rights are checked first.
local COMMANDS = {
    'EXEC', 'EXISTS', 'EXPIRE', 'GET', 'HDEL', 'HEXISTS', 'HGET', 'HGETALL', 'HINCRBY', 'HLEN',
    'HMGET', 'HSET', 'HVALS', 'MULTI', 'PERSIST', 'PEXPIRE', 'PEXPIREAT', 'SET', 'TIME', 'UNLINK',
    'XADD', 'XDEL', 'XRANGE', 'XREVRANGE', 'ZADD', 'ZCARD', 'ZCOUNT', 'ZPOPMIN', 'ZRANGE',
    'ZRANGEBYLEX', 'ZRANGEBYSCORE', 'ZRANK', 'ZREM', 'ZREMRANGEBYRANK', 'ZSCORE',
}

local function check_rights()
    for _, command in ipairs(COMMANDS) do
        -- Newer servers refuse a wrong number of arguments, so try a few. The most come first, as
        -- 7.0 checks none, and would read a key that is not there.
        local words, known, allowed = {command, run_key, run_key, run_key, run_key}, false, false
        while not known and #words > 0 do
            known, allowed = pcall(redis.acl_check_cmd, unpack(words))
            words[#words] = nil
        end
        if known and not allowed then
            error({err = 'NOPERM this user may not run ' .. command .. '|'})
        end
    end
end

function calls.find_run()
    if numbers(1) == 1 then
        check_rights()
    end
    if redis.call('EXISTS', run_key) == 0 then
        return 0
    end
    load_run()
    return 1
end

function calls.make_run()
    if redis.call('EXISTS', run_key) == 1 then
        return
    end
    run = {}
    for i = 1, COUNTERS do
        run[i] = 0
    end
    run[STATE], run[LOWEST_MEAN], run[HIGHEST_MEAN] = STOPPED, math.huge, -math.huge
    -- Deliveries do not make the stream, so that none leaves a key behind a deleted run.
    redis.call('UNLINK', records_key)
    redis.call('XADD', records_key, 'MAXLEN', '0', '0-1', 'id', '')
    run[LAST_ENTRY] = 1
    redis.call('HSET', run_key, 'format', FORMAT)
    save()
end

function calls.take_name()
    local name_key, id, replace = ARGV[3], ARGV[4], numbers(1) == 1
    local other = redis.call('GET', name_key)
    if other == id then
        return 1
    end
    local other_key = other and 'headrace:{' .. other .. '}:run'
    if other and not replace and redis.call('EXISTS', other_key) == 1 then
        return 0
    end
    redis.call('SET', name_key, id)
    save()
    return 1
end
