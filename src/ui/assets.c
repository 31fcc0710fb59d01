#include "ui/assets.h"

#include "base/buf.h"
#include "base/embed.h"

#include <string.h>

HR_EMBED(hr_web_index, HR_WEB_FOLDER "/index.html");
HR_EMBED(hr_web_style, HR_WEB_FOLDER "/style.css");
HR_EMBED(hr_web_icon, HR_WEB_FOLDER "/icon.svg");
HR_EMBED(hr_web_api, HR_WEB_FOLDER "/api.js");
HR_EMBED(hr_web_app, HR_WEB_FOLDER "/app.js");
HR_EMBED(hr_web_board, HR_WEB_FOLDER "/board.js");
HR_EMBED(hr_web_chart, HR_WEB_FOLDER "/chart.js");
HR_EMBED(hr_web_conversation, HR_WEB_FOLDER "/conversation.js");
HR_EMBED(hr_web_dom, HR_WEB_FOLDER "/dom.js");
HR_EMBED(hr_web_episodes, HR_WEB_FOLDER "/episodes.js");
HR_EMBED(hr_web_format, HR_WEB_FOLDER "/format.js");
HR_EMBED(hr_web_learning, HR_WEB_FOLDER "/learning.js");
HR_EMBED(hr_web_waiting, HR_WEB_FOLDER "/waiting.js");

static const char script[] = "text/javascript; charset=utf-8";

static const hr_asset assets[] = {
    {"/", "text/html; charset=utf-8", hr_web_index},
    {"/style.css", "text/css; charset=utf-8", hr_web_style},
    {"/icon.svg", "image/svg+xml", hr_web_icon},
    {"/api.js", script, hr_web_api},
    {"/app.js", script, hr_web_app},
    {"/board.js", script, hr_web_board},
    {"/chart.js", script, hr_web_chart},
    {"/conversation.js", script, hr_web_conversation},
    {"/dom.js", script, hr_web_dom},
    {"/episodes.js", script, hr_web_episodes},
    {"/format.js", script, hr_web_format},
    {"/learning.js", script, hr_web_learning},
    {"/waiting.js", script, hr_web_waiting},
};

const hr_asset *hr_asset_at(const char *path) {
    for (size_t i = 0; i < HR_COUNT(assets); i++)
        if (strcmp(path, assets[i].path) == 0)
            return &assets[i];
    return NULL;
}
