"""Serves `env.python`: the user's rewards, tools and classes, as an environment program.

    headrace <-JSON Lines-> host --forks--> zygote --forks--> workers

The host (`server`, `episodes`, `scoring`, `runner`, `pool`, `link`) runs no code of the user's,
so it can always answer and keep time. The zygote imports that code once (`task`), and its copies
run it (`worker`, `operations`). Only the standard library is needed.
"""
