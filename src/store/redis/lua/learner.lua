-- Taking, committing and trimming.

local MOST_TRIMMED_GROUPS, MOST_TRIMMED_BYTES = 128, 2 ^ 20

-- What the caller never got to see of an earlier take goes back. Returns whether anything did.
local function begin_take(unseen)
    as_learner()
    local repeated = recall()
    if run[TAKEN] == 0 then
        return false
    elseif unseen == 0 and not repeated then
        refuse('commit the last batch before taking another')
    end
    move(groups_in_hand(), WAITING, 0)
    return true
end

local function oldest_ready(first, count)
    return get_groups(redis.call('ZRANGE', ready_key, whole(first), whole(first + count - 1)))
end

-- No rollback mends a record, so this fate belongs to no step.
local function fail_group(id)
    if redis.call('HEXISTS', groups_key, padded(id)) == 1 then
        move(get_groups({padded(id)}), FAILED, 0)
    end
end

-- Only the caller can check records, so it takes again with the ids of the damaged ones. A batch
-- that is not full is shown for that check, but not taken.
function calls.take()
    local unseen, batch, max_staleness = numbers(3)
    local changed, step, bad_ids = begin_take(unseen), run[STEP] + 1, ARGV[3]
    for at = 1, #bad_ids, 8 do
        fail_group((struct.unpack('<i8', bad_ids, at)))
    end
    local stale = redis.call('ZRANGEBYSCORE', ready_key, '-inf', run[STEP] - max_staleness - 1)
    if not changed and #bad_ids == 0 and #stale == 0 and run[READY] < batch then
        return show({})
    end
    move(get_groups(stale), STALE, step)
    local groups = oldest_ready(0, math.min(batch, run[READY]))
    local shown = show(groups)
    if #groups == batch then
        move(groups, IN_HAND, step)
    end
    save_once()
    return shown
end

function calls.take_samples()
    local unseen, samples = numbers(2)
    local changed, chosen = begin_take(unseen), {}
    local enough = run[READY_SAMPLES] >= samples
    while enough and samples > 0 do
        local group = oldest_ready(#chosen, 1)[1] or damaged('its count of samples is wrong')
        chosen[#chosen + 1], samples = group, samples - group.samples
    end
    move(chosen, IN_HAND, run[STEP] + 1)
    if changed or enough then
        save_once()
    end
    return enough and 1 or 0
end

function calls.fail_group()
    as_learner()
    fail_group((numbers(1)))
    save()
end

function calls.commit()
    as_learner()
    if recall() then
        return
    end
    local step, skipped, weights_follow, busy_s, wall_s = numbers(5)
    if step ~= run[STEP] + 1 then
        refuse('cannot commit step %.0f: the next step is %d', step, run[STEP] + 1)
    end
    move(groups_in_hand(), skipped == 1 and FAILED or TRAINED, step)
    run[STEP], run[BUSY_S], run[WALL_S] = step, run[BUSY_S] + busy_s, run[WALL_S] + wall_s
    if weights_follow == 0 then
        run[PUBLISHED_STEP] = step
    end
    save_once()
end

function calls.set_state()
    as_learner()
    recall()
    run[STATE] = numbers(1)
    redis.call('HSET', run_key, 'reason', ARGV[3])
    save_once()
end

function calls.learner_step()
    as_learner()
    return run[STEP]
end

-- The oldest that may go of both indexes, by id.
local function trimmable(resume_step, played_before)
    local most = whole(MOST_TRIMMED_GROUPS)
    local names = redis.call('ZRANGEBYSCORE', settled_key, '-inf', played_before - 1, 'LIMIT', '0',
                             most)
    for _, member in ipairs(redis.call('ZRANGEBYLEX', steps_key, '-',
                                       '(' .. padded(resume_step + 1), 'LIMIT', '0', most)) do
        names[#names + 1] = string.sub(member, -16)
    end
    table.sort(names)
    return get_groups(names)
end

function calls.trim()
    as_learner()
    if recall() then
        return 1
    end
    local resume_step, played_before, wanted = numbers(3)
    local groups = resume_step >= 0 and trimmable(resume_step, played_before) or {}
    local chosen, names, entries, bytes = {}, {}, {}, 0
    for _, group in ipairs(groups) do
        if group.stage ~= IN_HAND then
            local count = #chosen + 1
            chosen[count], names[count], entries[count] = group, group.name, group.entry
            run[TRIMMED] = run[TRIMMED] + group.scored + group.failed
            run[TRIMMED_STEP] = math.max(run[TRIMMED_STEP], group.step)
            bytes = bytes + group.size
            if count == MOST_TRIMMED_GROUPS or bytes >= math.min(wanted, MOST_TRIMMED_BYTES) then
                break
            end
        end
    end
    if #chosen == 0 then
        return 0
    end
    unlist(chosen)
    call_for_all('XDEL', records_key, entries)
    call_for_all('HDEL', groups_key, names)
    call_for_all('ZREM', stored_key, names)
    run[BYTES] = run[BYTES] - bytes - #chosen * GROUP_OVERHEAD
    save_once()
    return 1
end
