-- Reports, the learner's lease and the manifest.

-- A report is stored behind its worker's place in the list and the time.
function calls.report()
    local worker, now, most_workers, left = ARGV[3], now_us(), numbers(2)
    local last = redis.call('HGET', workers_key, worker)
    local place = last and struct.unpack('<d', last) or
        redis.call('HINCRBY', run_key, 'workers_seen', '1')
    redis.call('HSET', workers_key, worker, struct.pack('<dd', place, now) .. ARGV[4])
    redis.call('ZADD', heard_key, now, worker)
    if not last and redis.call('ZCARD', heard_key) > most_workers then
        redis.call('HDEL', workers_key, redis.call('ZPOPMIN', heard_key)[1])
    end
    if left == 1 then
        leave_line(worker)
    end
end

function calls.list_workers()
    return {now_us(), redis.call('HVALS', workers_key)}
end

function calls.lease()
    recall()
    local worker, now, ttl_s = ARGV[3], now_us(), numbers(1)
    local holder, expires = unpack(redis.call('HMGET', run_key, 'learner', 'lease_expires'))
    if holder ~= worker then
        if ttl_s == 0 or (tonumber(expires) or 0) > now then
            return 0
        end
        run[SHUT_EPOCH] = run[EPOCH]
    end
    redis.call('HSET', run_key, 'learner', worker, 'lease_expires', now + math.floor(ttl_s * 1e6))
    save_once()
    return ttl_s > 0 and 1 or 0
end

function calls.write_manifest()
    as_learner()
    recall()
    redis.call('HSET', run_key, 'manifest', ARGV[3])
    save_once()
end

function calls.read_manifest()
    return redis.call('HGET', run_key, 'manifest') or ''
end
