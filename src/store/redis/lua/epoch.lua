-- A learner's start. It needs both batches.lua and weights.lua.

local RUNNING = 0

function calls.begin_epoch()
    local epoch = recall()
    if epoch then
        return epoch
    end
    local worker, checkpoint_step = ARGV[3], numbers(1)
    if worker ~= '' and redis.call('HGET', run_key, 'learner') ~= worker then
        refuse('another learner has taken over')
    end
    -- A checkpoint ahead of the store must not strand the groups that were taken.
    local first_undone = padded(math.min(checkpoint_step, run[STEP]) + 1)
    move(get_groups(redis.call('ZRANGEBYLEX', steps_key, '[' .. first_undone, '+')), WAITING, 0)
    for _, name in ipairs(redis.call('ZRANGEBYSCORE', claims_key, '(0', '+inf')) do
        redis.call('ZADD', claims_key, '0', name)
    end
    withdraw_weights()
    end_streak()
    redis.call('UNLINK', line_key, asked_key)
    redis.call('HDEL', run_key, 'reason')
    run[EPOCH], run[STEP], run[STATE] = run[EPOCH] + 1, checkpoint_step, RUNNING
    save_once(run[EPOCH])
    return run[EPOCH]
end
