"""An environment class, as TRL's `environment_factory` takes it. It needs no data."""

import random

# This model's template drops the description of tools, so the prompt shows the tool in use.
SHOWN = [
    {"role": "user", "content": "Fill the tank with 12 litres."},
    {
        "role": "assistant",
        "content": '<tool_call>{"name": "pour", "arguments": {"litres": 12}}</tool_call>',
    },
]


class Tank:
    def reset(self) -> list[dict[str, str]]:
        self.level, self.wanted = 0, random.randint(2, 99)  # seeded alike for a whole group
        return [*SHOWN, {"role": "user", "content": f"Fill the tank with {self.wanted} litres."}]

    def pour(self, litres: int) -> str:
        """Pours water into the tank.

        Args:
            litres: How much to pour.
        """
        self.level += litres
        return f"The tank holds {self.level} litres."

    def get_reward(self) -> float:
        return float(self.level == self.wanted)
