-- Calls that change nothing.

function calls.read_counters()
    return struct.pack(LAYOUT, unpack(run, 1, COUNTERS))
end

function calls.summarize()
    return {calls.read_counters(), redis.call('ZCOUNT', claims_key, now_us() + 1, '+inf'),
            redis.call('HGET', run_key, 'reason') or '',
            numbers(1) == 1 and redis.call('HGETALL', prefix .. 'named') or {}}
end

function calls.scan()
    local from = '[' .. padded((numbers(1)))
    return show(get_groups(redis.call('ZRANGEBYLEX', stored_key, from, '+', 'LIMIT', '0', '1')))
end

function calls.list()
    local before, most = numbers(2)
    return show(get_groups(redis.call('ZREVRANGEBYLEX', stored_key, '(' .. padded(before), '-',
                                      'LIMIT', '0', whole(most))))
end

function calls.scan_step()
    local step, from = numbers(2)
    local start, stop = '[' .. padded(step) .. padded(from), '(' .. padded(step + 1)
    while true do
        local members = redis.call('ZRANGEBYLEX', steps_key, start, stop, 'LIMIT', '0', '1')
        local group = get_groups(members)[1]
        if not group or group.stage == TRAINED or group.stage == IN_HAND then
            return show({group})
        end
        start = '(' .. members[1]
    end
end
