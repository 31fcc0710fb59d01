-- Weights. A set of them has a name, and its chunks are the fields of one hash.

local function chunks_key(name)
    return prefix .. 'weights:' .. name
end

local function readers_key(name)
    return prefix .. 'readers:' .. name
end

local function published()
    return redis.call('HGET', run_key, 'weights')
end

-- A set that is no longer published lasts as long as its readers ask.
local function leave_to_readers(name)
    local last = redis.call('ZRANGE', readers_key(name), '-1', '-1', 'WITHSCORES')[2]
    if last then
        redis.call('PEXPIREAT', chunks_key(name), whole(last))
    else
        redis.call('UNLINK', chunks_key(name))
    end
end

local function drop_upload(unless)
    local upload = redis.call('HGET', run_key, 'upload')
    if upload and upload ~= unless and upload ~= published() then
        leave_to_readers(upload)
    end
    redis.call('HDEL', run_key, 'upload')
end

local function withdraw_weights(unless)
    drop_upload(unless)
    local name = published()
    if name and name ~= unless then
        leave_to_readers(name)
    end
    redis.call('HDEL', run_key, 'weights')
end

function calls.put_chunk()
    as_learner()
    recall()
    local name = ARGV[3]
    drop_upload(name)
    redis.call('HSET', run_key, 'upload', name)
    redis.call('HSET', chunks_key(name), whole(numbers(1)), ARGV[4])
    if name ~= published() then
        redis.call('EXPIRE', chunks_key(name), whole(memory_s))
    end
    save_once()
end

function calls.publish()
    as_learner()
    if recall() then
        return
    end
    local name, step, chunks = ARGV[3], numbers(2)
    if redis.call('HLEN', chunks_key(name)) ~= chunks then
        refuse('the server lost part of the weights of step %d; give it `maxmemory-policy ' ..
               'noeviction`, and run the same command again', step)
    end
    withdraw_weights(name)
    redis.call('PERSIST', chunks_key(name))
    redis.call('HSET', run_key, 'weights', name)
    run[PUBLISHED_STEP] = step
    save_once()
end

function calls.drop_weights()
    as_learner()
    withdraw_weights()
    save()
end

function calls.find_weights()
    return {run[EPOCH], run[PUBLISHED_STEP], published() or ''}
end

-- For 0 seconds, lets go.
function calls.hold_weights()
    local name, hold_ms, now_ms = ARGV[3], numbers(1) * 1000, math.floor(now_us() / 1000)
    if hold_ms > 0 then
        redis.call('ZADD', readers_key(name), now_ms + hold_ms, ARGV[2])
        redis.call('PEXPIRE', readers_key(name), whole(hold_ms))
    else
        redis.call('ZREM', readers_key(name), ARGV[2])
    end
    if name ~= published() then
        leave_to_readers(name)
    end
end
