// Findings on the environment's messages, and on what the chat template makes of them.
#include "task/agent/trial/state.h"
#include "text/chat_turns.h"

static const char marker[] = "Wq7Zk3Xv";

// Whether the model would not see the content of this message, were it the latest of its run.
static bool is_dropped(const hr_trial *trial, const hr_trial_episode *episode, size_t index) {
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(episode->messages); i++) {
        json_t *message = json_array_get(episode->messages, i);
        if (i > index && hr_trial_wrote(episode, message))
            break;
        json_array_append_new(shown, json_copy(message));
    }
    hr_buf text = {0};
    hr_error ignored;
    bool dropped =
        json_object_set_new(json_array_get(shown, index), "content", json_string(marker)) == 0 &&
        hr_chat_render(trial->chat, shown, episode->tools, HR_CHAT_GENERATION_PROMPT, &text, NULL,
                       &ignored) &&
        !memmem(hr_buf_text(&text), text.size, marker, strlen(marker));
    hr_buf_free(&text);
    json_decref(shown);
    return dropped;
}

static bool has_usual_role(const json_t *message) {
    static const char *const roles[] = {"system",    "developer", "user",
                                        "assistant", "tool",      "ipython"};
    for (size_t i = 0; i < HR_COUNT(roles); i++)
        if (hr_message_is_from(message, roles[i]))
            return true;
    return false;
}

static void judge_message(hr_trial *trial, const hr_trial_episode *episode, size_t index) {
    const json_t *message = json_array_get(episode->messages, index);
    const json_t *content = json_object_get(message, "content");
    const char *role = hr_json_string_at(message, "role");
    hr_trial_label label = hr_trial_label_of(episode);
    if (hr_message_is_from(message, "assistant")) {
        // An agent keeps its own history, and may write what it likes in it.
        if (index >= json_array_size(episode->prompt) && !trial->entry->env.agent)
            hr_trial_find(trial, HR_MISTAKE, "assistant_in_reply",
                          "The model's turns and the history are kept already. Reply with the new "
                          "messages alone, as \"user\" or \"tool\".",
                          "A reply to a step in %s has a message of the assistant's.", label.text);
        else if (index + 1 == json_array_size(episode->prompt))
            hr_trial_find(trial, HR_ADVICE, "prompt_ends_with_assistant",
                          "The model starts a new turn after it. If that message is the answer, "
                          "leave it out.",
                          "The prompt of %s ends with a message of the assistant's.", label.text);
        return;
    }
    if (!has_usual_role(message))
        hr_trial_find(trial, HR_ADVICE, "unknown_role",
                      "Chat models know \"system\", \"user\", \"assistant\" and \"tool\".",
                      "A message in %s has the role \"%.50s\".", label.text, role);
    if (!json_is_string(content) && !json_is_array(content))
        hr_trial_find(trial, HR_MISTAKE, "no_text",
                      "Put what the model should read in \"content\", as a string.",
                      "A \"%.50s\" message in %s has no text.", role, label.text);
    else if (is_dropped(trial, episode, index))
        hr_trial_find(trial, HR_MISTAKE, "message_dropped",
                      "Use the role \"user\", or set `chat_template: FILE` to a template that "
                      "shows it.",
                      "The chat template leaves out a \"%.50s\" message in %s, so the model never "
                      "sees it.",
                      role, label.text);
}

// Messages that close an episode are read by no model.
static void judge_episode(hr_trial *trial, const hr_trial_episode *episode) {
    size_t turns_left = json_array_size(episode->turns);
    bool after_turn = false;
    for (size_t i = 0; i < json_array_size(episode->messages); i++) {
        bool turn = hr_trial_wrote(episode, json_array_get(episode->messages, i));
        if (turn && after_turn)
            hr_trial_find(trial, HR_ADVICE, "empty_reply",
                          "Reply with \"done\": true, or with a message for the model to answer.",
                          "In %s a step got neither messages nor `done`, so the model spoke twice "
                          "in a row.",
                          hr_trial_label_of(episode).text);
        if (!turn && (turns_left || episode->error))
            judge_message(trial, episode, i);
        turns_left -= turn;
        after_turn = turn;
    }
}

void hr_trial_judge_messages(hr_trial *trial) {
    HR_TRIAL_EACH(trial, episode) {
        if (episode->round != HR_TRIAL_AGAIN)
            judge_episode(trial, episode);
    }
}
