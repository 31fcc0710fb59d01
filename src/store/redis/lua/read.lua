-- Calls that change nothing.

function calls.read_counters()
    return struct.pack(LAYOUT, unpack(run, 1, COUNTERS))
end

function calls.summarize()
    return {calls.read_counters(), redis.call('ZCOUNT', prefix .. 'claims', now_us() + 1, '+inf'),
            redis.call('HGET', run_key, 'reason') or '',
            numbers(1) == 1 and redis.call('HGETALL', prefix .. 'named') or {}}
end

function calls.scan()
    local name = redis.call('ZRANGEBYLEX', stored_key, '[' .. padded((numbers(1))), '+', 'LIMIT',
                            '0', '1')[1]
    return {name and show(get_group(name))}
end

function calls.scan_step()
    local step, from = numbers(2)
    local start, stop = '[' .. padded(step) .. padded(from), '(' .. padded(step + 1)
    while true do
        local member = redis.call('ZRANGEBYLEX', steps_key, start, stop, 'LIMIT', '0', '1')[1]
        if not member then
            return {}
        end
        local group = get_group(string.sub(member, -16))
        if group.stage == TRAINED or group.stage == IN_HAND then
            return {show(group)}
        end
        start = '(' .. member
    end
end
