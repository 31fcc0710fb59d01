#include "env/code/scripts.h"

#include "base/embed.h"

#define EMBED(name) HR_EMBED(hr_##name, HR_SANDBOX_FOLDER "/" #name ".py")

EMBED(sandbox_judge);
EMBED(sandbox_remote);
EMBED(sandbox_solution);
EMBED(sandbox_suite);
EMBED(sandbox_supervisor);
EMBED(sandbox_survey);
EMBED(sandbox_values);
