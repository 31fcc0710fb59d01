-- Claims, and the line of the workers who wait for one.

local GRANTED, CEILING, LEAD, OLD_EPOCH = 0, 1, 2, 3
local LAPSED = '0' -- as a claim's expiry, under which claims sort by id
-- A place in the line lasts this much longer than it must, and is renewed no more often.
local LINE_SLACK_US = 5e5

-- Those in line before `worker`, and its own place if it has one.
local function read_line(worker, now)
    if redis.call('EXISTS', line_key) == 0 then
        return 0
    end
    for _, silent in ipairs(redis.call('ZRANGEBYSCORE', asked_key, '-inf', now)) do
        leave_line(silent)
    end
    local place = redis.call('ZRANK', line_key, worker)
    return place or redis.call('ZCARD', line_key), place
end

local function wait_in_line(worker, place, now, until_us)
    if not place then
        redis.call('ZADD', line_key, now, worker)
    elseif (tonumber(redis.call('ZSCORE', asked_key, worker)) or 0) >= until_us then
        return
    end
    redis.call('ZADD', asked_key, until_us + LINE_SLACK_US, worker)
end

local function lowest_lapsed(now)
    local function first()
        return redis.call('ZRANGEBYSCORE', claims_key, LAPSED, now, 'LIMIT', '0', '1')[1]
    end
    if not first() then
        return nil
    end
    for _, name in ipairs(redis.call('ZRANGEBYSCORE', claims_key, '(' .. LAPSED, now)) do
        redis.call('ZADD', claims_key, LAPSED, name)
    end
    return tonumber(first())
end

-- hr_store_admit, which cannot be called from here.
local function admit(coming, held_step, batch, max_staleness, lead)
    local lag = math.max(run[STEP] - held_step, 0)
    if lag + math.floor((coming + run[TAKEN]) / batch) > max_staleness then
        return CEILING
    end
    return coming < lead and GRANTED or LEAD
end

function calls.claim()
    local held_epoch, held_step, batch, max_staleness, lead, ttl_s, line_s = numbers(7)
    local worker, now = ARGV[3], now_us()
    local id, expires = recall()
    if id and tonumber(redis.call('ZSCORE', claims_key, padded(id))) == expires then
        return {GRANTED, id}
    elseif run[EPOCH] == 0 or held_epoch ~= run[EPOCH] then
        return {OLD_EPOCH, -1}
    end
    local ahead, place = read_line(worker, now)
    local coming = redis.call('ZCOUNT', claims_key, now + 1, '+inf') + ahead + run[READY]
    local answer = admit(coming, held_step, batch, max_staleness, lead)
    if answer ~= GRANTED then
        -- With only its old weights in the way, it would hold a place that it cannot take.
        local lags = answer == CEILING and
            admit(coming, run[PUBLISHED_STEP], batch, max_staleness, lead) ~= CEILING and
            redis.call('HEXISTS', run_key, 'weights') == 1
        if worker ~= '' and not lags then
            wait_in_line(worker, place, now, now + line_s * 1e6)
        end
        return {answer, -1}
    end
    if place then
        leave_line(worker)
    end
    id, expires = lowest_lapsed(now) or run[NEXT_ID], now + math.floor(ttl_s * 1e6)
    run[NEXT_ID] = math.max(run[NEXT_ID], id + 1)
    redis.call('ZADD', claims_key, expires, padded(id))
    save_once(id, expires)
    return {GRANTED, id}
end

function calls.renew()
    local ttl_s, now = numbers(1), now_us()
    for at = 1, #ARGV[3], 8 do
        local name = padded((struct.unpack('<i8', ARGV[3], at)))
        if (tonumber(redis.call('ZSCORE', claims_key, name)) or 0) > now then
            redis.call('ZADD', claims_key, now + math.floor(ttl_s * 1e6), name)
        end
    end
end

-- Once only, as the id may be another's by the time of a repeat.
function calls.release()
    if not recall() then
        redis.call('ZADD', claims_key, 'XX', LAPSED, padded((numbers(1))))
        save_once()
    end
end
