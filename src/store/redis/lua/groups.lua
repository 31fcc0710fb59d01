-- A group, and the indexes and counters that follow its stage.

-- A stage is an hr_fate, or the last of these while a group waits in the learner's hands.
local WAITING, TRAINED, STALE, FAILED, IN_HAND = 0, 1, 2, 4, 5
local NO_VERSION = 2 ^ 31 - 1
local GROUP_OVERHEAD = 512 -- bytes in the indexes and the stream, beside the record
local GROUP_LAYOUT = '<ddddddds'

-- A stored group is in exactly one of three indexes. `step` took or retired it, and is 0 where no
-- rollback applies.
local function index_of(group)
    if group.stage == WAITING then
        return ready_key, group.name, group.version
    elseif group.step > 0 then
        return steps_key, padded(group.step) .. group.name, '0'
    end
    return settled_key, group.name, group.version == NO_VERSION and '-inf' or group.version
end

local function tally(group, sign)
    local account = LEDGER + (group.stage == IN_HAND and WAITING or group.stage)
    run[account] = run[account] + sign * group.scored
    if group.stage == WAITING then
        run[READY] = run[READY] + sign
        run[READY_SAMPLES] = run[READY_SAMPLES] + sign * group.samples
    elseif group.stage == IN_HAND then
        run[TAKEN] = run[TAKEN] + sign
    end
end

-- The header is opaque.
local function pack_group(group)
    return struct.pack(GROUP_LAYOUT, group.stage, group.step, group.scored, group.failed,
                       group.samples, group.version, group.size, group.entry) .. group.header
end
